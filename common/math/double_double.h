// A real number of about 106 bits, held as the sum of two doubles. `R` is double or, on the CPU, a
// class of SIMD vectors that has the same operators and an fma().
//
// The high part of a result is what plain arithmetic gives, and the low part collects the rounding
// errors. After heavy cancellation that is no longer small, and its own rounding costs precision.
// So a result should be normalised before a step that amplifies errors.
#pragma once

#include <cmath>

#include "common/math/complex.h"

namespace jaxops {

template <class R>
struct alignas(16) alignas(R) DoubleDouble {
  R high, low;

  JAXOPS_ARITHMETIC DoubleDouble operator+(const DoubleDouble& other) const {
    const R sum = high + other.high, taken = sum - high;
    return {sum, ((high - (sum - taken)) + (other.high - taken)) + (low + other.low)};
  }
  JAXOPS_ARITHMETIC DoubleDouble operator-(const DoubleDouble& other) const {
    const R rest = high - other.high, taken = high - rest;
    return {rest, ((high - (rest + taken)) + (taken - other.high)) + (low - other.low)};
  }
  JAXOPS_ARITHMETIC DoubleDouble operator*(const DoubleDouble& other) const {
    // The rounded product is written as an fma. The compiler could fuse a plain product into the
    // sums that use it, which would then count its rounding error twice.
    using std::fma;
    const R product = fma(high, other.high, R{});
    return {product, fma(high, other.high, -product) + low * other.high + high * other.low};
  }

  // Returns the same number, with a low part that is below the last bit of the high part.
  JAXOPS_ARITHMETIC DoubleDouble normalised() const {
    return DoubleDouble{high, R{}} + DoubleDouble{low, R{}};
  }
};

}  // namespace jaxops
