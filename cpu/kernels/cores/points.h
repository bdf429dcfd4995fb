// Complex points in vectors. Arithmetic wants their real and imaginary parts apart, and arrays have
// them interleaved. Shuffles that stay within subvectors are the cheap ones, so they are used to
// convert, although they put the points of a wide vector out of order:
//
//   interleaved   | 0r 0i 1r 1i | 2r 2i 3r 3i |   | 4r 4i 5r 5i | 6r 6i 7r 7i |
//   apart         | 0r 1r 4r 5r | 2r 3r 6r 7r |   | 0i 1i 4i 5i | 2i 3i 6i 7i |
#pragma once

#include "common/math/complex.h"
#include "cpu/kernels/simd/simd.h"

namespace jaxops::JAXOPS_ISA {

// One point in each lane.
template <class T>
using Points = Complex<Vector<T>>;

// Which of the interleaved points a lane holds.
template <class T>
constexpr int point_in_lane(int lane) {
  constexpr int kSide = kNarrowLanes<T>, kHalf = kSide / 2;
  return lane % kSide / kHalf * (kLanes<T> / 2) + lane / kSide * kHalf + lane % kHalf;
}

template <class T, int Part>
struct PickPart {
  static constexpr int source(int lane, int) { return 2 * point_in_lane<T>(lane) + Part; }
};

template <bool Interleaved, class T>
JAXOPS_INLINE Points<T> load_points(const T* from) {
  const auto first = load<Vector<T>>(from), second = load<Vector<T>>(from + kLanes<T>);
  if constexpr (!Interleaved) return {first, second};
  return {shuffle<PickPart<T, 0>>(first, second), shuffle<PickPart<T, 1>>(first, second)};
}

template <bool Interleaved, class T>
JAXOPS_INLINE void store_points(T* to, const Points<T>& points) {
  const auto re = points.re, im = points.im;
  store(to, Interleaved ? shuffle<Zip<kNarrowLanes<T>, 0>>(re, im) : re);
  store(to + kLanes<T>, Interleaved ? shuffle<Zip<kNarrowLanes<T>, 1>>(re, im) : im);
}

// The points value(0), value(1) and so on, in the lanes that load_points would give them.
template <class T, class Value>
Points<T> make_points(Value&& value) {
  Complex<T> interleaved[kLanes<T>];
  for (int i = 0; i < kLanes<T>; ++i) interleaved[i] = value(i);
  return load_points<true>(&interleaved[0].re);
}

}  // namespace jaxops::JAXOPS_ISA
