// Holds complex points in SIMD vectors. Arithmetic needs the planar layout, with real and imaginary
// parts in separate vectors, but arrays have them interleaved. The conversion uses only shuffles
// within subvectors, which are the cheap ones, although that leaves the points of a wide vector out
// of order:
//
//   interleaved   | 0r 0i 1r 1i | 2r 2i 3r 3i |   | 4r 4i 5r 5i | 6r 6i 7r 7i |
//   planar        | 0r 1r 4r 5r | 2r 3r 6r 7r |   | 0i 1i 4i 5i | 2i 3i 6i 7i |
#pragma once

#include "common/math/complex.h"
#include "cpu/kernels/simd/simd.h"

namespace jaxops::JAXOPS_ISA {

// A vector of complex points, one in each lane.
template <class T>
using Points = Complex<Vector<T>>;

// The ways in which complex points can lie in memory. Packed rows are described below.
enum Layout { kPlanar, kInterleaved, kInPackedRows };

// Returns which of the interleaved points ends up in `lane`.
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

// Packed rows are kPackedRows short contiguous lines that share vectors, one row in each subvector.
// Their points stay in order:
//
//   row a     | 0r 0i 1r 1i 2r 2i 3r 3i |
//   row b     | 0r 0i 1r 1i 2r 2i 3r 3i |
//   planar    | a0r a1r a2r a3r | b0r b1r b2r b3r |   | a0i a1i a2i a3i | b0i b1i b2i b3i |
constexpr int kPackedRows = kVectorBytes / kSubvectorBytes;

// Loads one subvector of points from each of the packed rows, which lie `pitch` real numbers apart.
template <class T>
JAXOPS_INLINE Points<T> load_packed_rows(const T* from, int64_t pitch) {
#ifdef __AVX512BW__
  // With AVX-512, shuffles across subvectors cost no more than others, and they allow wider loads.
  const auto two_rows = [&](const T* row) {
    return (Vector<T>)_mm512_inserti64x4(_mm512_castsi256_si512(load<__m256i>(row)),
                                         load<__m256i>(row + pitch), 1);
  };
  const auto first = two_rows(from), second = two_rows(from + 2 * pitch);
  return {shuffle<Unzip<0>>(first, second), shuffle<Unzip<1>>(first, second)};
#else
  Vector<T> halves[2];
  for (int half = 0; half < 2; ++half) {
    halves[half] = load_subvectors<Vector<T>>(
        [&](int row) { return from + row * pitch + half * kNarrowLanes<T>; });
  }
  return load_points<true>(reinterpret_cast<T*>(halves));
#endif
}

template <class T>
JAXOPS_INLINE void store_packed_rows(T* to, int64_t pitch, const Points<T>& points) {
#ifdef __AVX512BW__
  const auto two_rows = [&](T* row, Vector<T> both) {
    store(row, _mm512_castsi512_si256((__m512i)both));
    store(row + pitch, _mm512_extracti64x4_epi64((__m512i)both, 1));
  };
  two_rows(to, shuffle<Zip<kLanes<T>, 0>>(points.re, points.im));
  two_rows(to + 2 * pitch, shuffle<Zip<kLanes<T>, 1>>(points.re, points.im));
#else
  Vector<T> halves[2];
  store_points<true>(reinterpret_cast<T*>(halves), points);
  for (int half = 0; half < 2; ++half) {
    store_subvectors(halves[half],
                     [&](int row) { return to + row * pitch + half * kNarrowLanes<T>; });
  }
#endif
}

// Returns the points value(0), value(1) and so on, in the lanes that load_points would give them.
template <class T, class Value>
Points<T> make_points(Value&& value) {
  Complex<T> interleaved[kLanes<T>];
  for (int i = 0; i < kLanes<T>; ++i) interleaved[i] = value(i);
  return load_points<true>(&interleaved[0].re);
}

}  // namespace jaxops::JAXOPS_ISA
