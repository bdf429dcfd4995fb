// Wraps ducc0's complex transform, with one line in each lane. ducc0 is slow to compile, so only
// ducc.cc includes its transforms.
#pragma once

#include <memory>

#include "cpu/kernels/cores/mixed_radix/points.h"

namespace jaxops::JAXOPS_ISA {

template <class T>
class DuccFft {
 public:
  explicit DuccFft(int64_t length);
  ~DuccFft();

  int64_t footprint() const;
  int64_t work_size() const;  // Counts Points.

  // Transforms `points`, and returns where the result lies: at `points` or at `work`.
  Points<T>* run(Points<T>* points, bool inverse, T scale, Points<T>* work) const;

 private:
  struct Plan;
  std::unique_ptr<const Plan> plan_;
};

}  // namespace jaxops::JAXOPS_ISA
