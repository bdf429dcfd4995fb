// Functions of vectors of complex numbers. Each has a formula for ordinary numbers, and leaves the
// rare lanes where that would overflow or meet an infinity to the standard library.
#pragma once

#include <complex>

#include "common/math/complex.h"
#include "cpu/kernels/fusion/real_functions.h"

namespace jaxops::JAXOPS_ISA {

// Returns `result` with the lanes in `mask` recomputed by the scalar function(z...).
template <class V, class Function, class... Arguments>
[[gnu::noinline, gnu::cold]] Complex<V> redo_lanes(Complex<V> result, Mask<V> mask,
                                                   Function function, Arguments... zs) {
  using Number = std::complex<RealOf<V>>;
  for (int lane = 0; lane < kLanes<RealOf<V>>; ++lane) {
    if (!mask[lane]) continue;
    const Number value = function(Number(zs.re[lane], zs.im[lane])...);
    result.re[lane] = value.real(), result.im[lane] = value.imag();
  }
  return result;
}

// Returns (a + i b) / (c + i d) by Smith's method, which divides through by the larger part of the
// divisor.
template <class V>
JAXOPS_INLINE Complex<V> divide_complex(V a, V b, V c, V d) {
  const auto is_steep = magnitude(c) < magnitude(d);
  const V large = is_steep ? d : c, small = is_steep ? c : d;
  const V first = is_steep ? b : a, second = is_steep ? -a : b;
  const V slope = small / large, divisor = large + small * slope;
  const V turn = is_steep ? -slope : slope;
  const V re = (first + second * turn) / divisor, im = (second - first * turn) / divisor;
  using Limits = std::numeric_limits<RealOf<V>>;
  const auto is_lost =
      ((re != re) & (im != im)) | (magnitude(large) < Limits::min() / Limits::epsilon());
  if (!any_lane(is_lost)) return {re, im};
  return redo_lanes<V>({re, im}, is_lost, std::divides<>(), Complex<V>{a, b}, Complex<V>{c, d});
}

template <class V>
JAXOPS_INLINE V abs_complex(V re, V im) {
  using Limits = std::numeric_limits<RealOf<V>>;
  const V square = re * re + im * im, result = square_root(square);
  const auto is_ordinary =
      (square >= Limits::min() / Limits::epsilon()) & (square <= Limits::max());
  const auto is_lost = ~(is_ordinary | ((re == 0) & (im == 0)));
  if (!any_lane(is_lost)) return result;
  const auto length = [](auto z) { return std::abs(z); };
  return redo_lanes<V>({result, V{}}, is_lost, length, Complex<V>{re, im}).re;
}

template <class V>
JAXOPS_INLINE Complex<V> exp_complex(V re, V im) {
  const V cosine = JAXOPS_LIBRARY_FUNCTION(kCos, cos)(im);
  const V sine = JAXOPS_LIBRARY_FUNCTION(kSin, sin)(im);
  // Most arguments are purely imaginary, and need no real exponential.
  if (!any_lane(re != 0)) return {cosine, sine};
  const V length = exponential(re), x = length * cosine, y = length * sine;
  const auto is_lost = ~(magnitude(x) <= std::numeric_limits<RealOf<V>>::max());
  if (!any_lane(is_lost)) return {x, y};
  return redo_lanes<V>({x, y}, is_lost, [](auto z) { return std::exp(z); }, Complex<V>{re, im});
}

}  // namespace jaxops::JAXOPS_ISA
