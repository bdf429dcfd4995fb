// Numbers of twice the signal's precision, in which the states at the partitions' boundaries are
// found. Each of those states is then as accurate as one that a single step has rounded.
#pragma once

#include "common/banded/numbers.h"
#include "common/math/double_double.h"

namespace jaxops::filtering {

JAXOPS_ARITHMETIC double widened(float x) { return x; }
JAXOPS_ARITHMETIC DoubleDouble<double> widened(double x) { return {x, 0}; }
JAXOPS_ARITHMETIC float narrowed(double x) { return static_cast<float>(x); }
JAXOPS_ARITHMETIC double narrowed(const DoubleDouble<double>& x) { return x.high + x.low; }
JAXOPS_ARITHMETIC double normalised(double x) { return x; }
JAXOPS_ARITHMETIC DoubleDouble<double> normalised(const DoubleDouble<double>& x) {
  return x.normalised();
}

template <class R>
using WideReal = std::conditional_t<sizeof(R) == 4, double, DoubleDouble<double>>;
template <class S>
using Wide = std::conditional_t<banded::kIsComplex<S>, Complex<WideReal<banded::RealOf<S>>>,
                                WideReal<banded::RealOf<S>>>;

template <class R>
JAXOPS_ARITHMETIC Complex<WideReal<R>> widened(const Complex<R>& z) {
  return {widened(z.re), widened(z.im)};
}
template <class R>
JAXOPS_ARITHMETIC auto narrowed(const Complex<R>& z) {
  return Complex<decltype(narrowed(z.re))>{narrowed(z.re), narrowed(z.im)};
}
template <class R>
JAXOPS_ARITHMETIC Complex<R> normalised(const Complex<R>& z) {
  return {normalised(z.re), normalised(z.im)};
}

}  // namespace jaxops::filtering
