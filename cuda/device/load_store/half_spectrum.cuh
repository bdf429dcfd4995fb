// A real transform of length 2 m runs as a complex one of length m, whose points are the real
// line's even and odd ones. Bins k and m - k of the half spectrum depend on points k and m - k of
// that transform alone, so the step between the two is a Load or a Store.
//
// Two real lines never share a complex one, so a NaN or a large value cannot leak into a neighbour.
#pragma once

#include "cuda/device/line_pass.cuh"

namespace jaxops {

// From the half spectrum to the input of the forward complex transform. The twiddle is
// exp(-pi i k / m).
template <class T>
__device__ __forceinline__ MirroredPoints<T> fold(MirroredPoints<T> bins, Complex<T> twiddle) {
  const Complex<T> sum = bins.low + bins.high.conj();
  const Complex<T> turned = ((bins.low - bins.high.conj()) * twiddle).times_i();
  return {sum + turned, (sum - turned).conj()};
}

// From the output of the forward complex transform to twice the half spectrum.
template <class T>
__device__ __forceinline__ MirroredPoints<T> unfold(MirroredPoints<T> points, Complex<T> twiddle) {
  return fold(points, {-twiddle.re, -twiddle.im});
}

template <class G, class T>
__device__ __forceinline__ Complex<T> half_twiddle(const Complex<T>* table, int k) {
  if constexpr (G::kHasConstantTwiddles) {
    return kConstantTwiddles<G::length>.half[k];
  } else {
    return load_constant(table + k);
  }
}

// `Bins` is the Load of the half spectrum itself.
template <class T, class Bins>
struct HalfSpectrumLoad {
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
      return fold<T>({bins.weigh(fetched.low, k == 0), bins.weigh(fetched.high, k == 0)},
                     half_twiddle<G>(twiddles, k));
    }
    __device__ void close(int thread, int threads) const { bins.close(thread, threads); }
  };

  template <class G>
  __device__ Line<G> open(const G& geometry, const Buffers& buffers, int64_t line) const {
    return {bins.open(geometry, buffers, line), twiddles, geometry.length};
  }
};

// Hands twice the half spectrum to the Store `Bins`.
template <class T, class Bins>
struct HalfSpectrumStore {
  static constexpr Access kAccess = Access::kMirrored;

  Bins bins;
  const Complex<T>* twiddles;

  template <class G>
  struct Line {
    typename Bins::template Line<G> bins;
    const Complex<T>* twiddles;
    int length;

    __device__ __forceinline__ void write_mirrored(int k, MirroredPoints<T> points) const {
      const MirroredPoints<T> twice = unfold(points, half_twiddle<G>(twiddles, k));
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
