// A real number of about 106 bits, held as the sum of two doubles.
#pragma once

#include <cmath>

#include "common/math/complex.h"

namespace jaxops {

struct DoubleDouble {
  double high, low;

  JAXOPS_ARITHMETIC DoubleDouble operator+(const DoubleDouble& other) const {
    const double sum = high + other.high, taken = sum - high;
    return normalised(sum, ((high - (sum - taken)) + (other.high - taken)) + (low + other.low));
  }
  JAXOPS_ARITHMETIC DoubleDouble operator-(const DoubleDouble& other) const {
    return *this + DoubleDouble{-other.high, -other.low};
  }
  JAXOPS_ARITHMETIC DoubleDouble operator*(const DoubleDouble& other) const {
    // The rounded product is written as an fma. The compiler could fuse a plain product into the
    // sums that use it, which would then count its rounding error twice.
    const double product = std::fma(high, other.high, 0.0);
    const double error = std::fma(high, other.high, -product);
    return normalised(product, error + (high * other.low + low * other.high));
  }

  JAXOPS_ARITHMETIC static DoubleDouble normalised(double large, double small) {
    const double sum = large + small;
    return {sum, small - (sum - large)};
  }
};

}  // namespace jaxops
