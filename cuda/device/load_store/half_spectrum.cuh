// How a real transform runs on the complex core. A line of even length 2 m runs "in pairs": as a
// complex line of length m, whose real and imaginary parts are the even and the odd samples. Bins k
// and m - k of the half spectrum depend only on points k and m - k of that line's transform, so the
// step between the two is a Load or a Store. A line of odd length runs at its full length, with
// imaginary parts of zero.
//
// Two real lines never share a complex one, so a NaN or a large value cannot leak into a neighbour.
#pragma once

#include "cuda/device/line_pass.cuh"

namespace jaxops {

// Returns point k of the core's input, for the real line whose samples sample(j) gives.
template <class T, class Sample>
__device__ __forceinline__ Complex<T> pack_samples(bool in_pairs, int k, Sample&& sample) {
  return in_pairs ? Complex<T>{sample(2 * k), sample(2 * k + 1)} : Complex<T>{sample(k), 0};
}

// Returns sample j of a real line, for which point(k) gives a reference to packed point k.
template <class Point>
__device__ __forceinline__ auto& packed_sample(bool in_pairs, unsigned j, Point&& point) {
  return (&point(in_pairs ? j / 2 : j).re)[in_pairs ? j % 2 : 0];
}

// Turns bins k and m - k of a half spectrum into those two points of the core's input. The twiddle
// is exp(-pi i k / m).
template <class T>
__device__ __forceinline__ MirroredPoints<T> pack_bins(MirroredPoints<T> bins, Complex<T> twiddle) {
  const Complex<T> sum = bins.low + bins.high.conj();
  const Complex<T> turned = ((bins.low - bins.high.conj()) * twiddle).times_i();
  return {sum + turned, (sum - turned).conj()};
}

// Turns points k and m - k of the core's output into twice those two bins of the half spectrum.
template <class T>
__device__ __forceinline__ MirroredPoints<T> unpack_bins(MirroredPoints<T> points,
                                                         Complex<T> twiddle) {
  return pack_bins(points, {-twiddle.re, -twiddle.im});
}

template <class G, class T>
__device__ __forceinline__ Complex<T> half_twiddle(const Complex<T>* table, int k) {
  if constexpr (G::kHasConstantTwiddles) {
    return kConstantTwiddles<G::length>.half[k];
  } else {
    return load_constant(table + k);
  }
}

// The Load that reads a half spectrum through the Load `Bins`, or the Store that hands twice the
// half spectrum to the Store `Bins`.
template <class T, class Bins>
struct HalfSpectrum {
  static constexpr Access kAccess = Access::kMirrored;

  Bins bins;
  const Complex<T>* twiddles;

  template <class G>
  struct Line {
    typename Bins::template Line<G> bins;
    const Complex<T>* twiddles;
    int length;

    __device__ __forceinline__ MirroredPoints<T> fetch(int k) const {
      return {bins.fetch(k), bins.fetch(length - k)};
    }
    __device__ __forceinline__ MirroredPoints<T> combine(int k, MirroredPoints<T> fetched) const {
      return pack_bins<T>({bins.weigh(fetched.low, k == 0), bins.weigh(fetched.high, k == 0)},
                          half_twiddle<G>(twiddles, k));
    }
    __device__ __forceinline__ void write_mirrored(int k, MirroredPoints<T> points) const {
      const MirroredPoints<T> twice = unpack_bins(points, half_twiddle<G>(twiddles, k));
      bins.put(k, twice.low, k == 0);
      bins.put(length - k, twice.high, k == 0);
    }
    __device__ void close(int thread, int threads) const { bins.close(thread, threads); }
  };

  template <class G>
  __device__ Line<G> open(const G& geometry, const Buffers& buffers, int64_t line) const {
    return {bins.open(geometry, buffers, line), twiddles, geometry.length};
  }
};

}  // namespace jaxops
