#pragma once

#include "common/math/integers.h"

namespace jaxops {

// A sum whose error does not grow with the number of terms, because it also accumulates what each
// addition rounds off.
class CompensatedSum {
 public:
  JAXOPS_HOST_DEVICE void add(double term) {
    const double sum = sum_ + term, added = sum - sum_;
    lost_ += (sum_ - (sum - added)) + (term - added);
    sum_ = sum;
  }

  JAXOPS_HOST_DEVICE double total() const { return sum_ + lost_; }

 private:
  double sum_ = 0, lost_ = 0;
};

}  // namespace jaxops
