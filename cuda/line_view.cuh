#pragma once

#include "cuda/complex.cuh"

namespace jaxops {

// Lines in global memory, seen as complex points. The same view serves complex lines, real lines
// with no imaginary part, and real lines whose even and odd points pair up as complex ones.
// Parts beyond the counts read as zero and are not written, which is all that padding and
// cropping need.
template <class T>
struct LineView {
  T* data;
  int64_t step, imaginary_offset;  // In real numbers.
  int real_count, imaginary_count;
  bool paired;  // Whether each point is one aligned pair.

  __device__ __forceinline__ T* address(int64_t origin, int point) const {
    return data + origin + point * step;
  }

  template <bool Paired>
  __device__ __forceinline__ Complex<T> read(const T* from, int point) const {
    if constexpr (Paired) return point < real_count ? load_streaming(from) : Complex<T>{0, 0};
    return {point < real_count ? __ldcg(from) : T(0),
            point < imaginary_count ? __ldcg(from + imaginary_offset) : T(0)};
  }

  template <bool Paired>
  __device__ __forceinline__ void write(T* to, int point, Complex<T> value) const {
    if constexpr (Paired) {
      if (point < real_count) store_streaming(to, value);
    } else {
      if (point < real_count) __stcg(to, value.re);
      if (point < imaginary_count) __stcg(to + imaginary_offset, value.im);
    }
  }

  // Points first, first + stride, and so on.
  template <int N>
  __device__ __forceinline__ void read(int64_t origin, int first, int stride,
                                       Complex<T> (&values)[N]) const {
    const T* from = address(origin, first);
    if (paired) {
#pragma unroll
      for (int i = 0; i < N; ++i, from += stride * step) values[i] = read<true>(from, first + i * stride);
    } else {
#pragma unroll
      for (int i = 0; i < N; ++i, from += stride * step) values[i] = read<false>(from, first + i * stride);
    }
  }

  template <int N>
  __device__ __forceinline__ void write(int64_t origin, int first, int stride,
                                        const Complex<T> (&values)[N]) const {
    T* to = address(origin, first);
    if (paired) {
#pragma unroll
      for (int i = 0; i < N; ++i, to += stride * step) write<true>(to, first + i * stride, values[i]);
    } else {
#pragma unroll
      for (int i = 0; i < N; ++i, to += stride * step) write<false>(to, first + i * stride, values[i]);
    }
  }
};

template <class T>
LineView<T> complex_view(const void* data, int64_t stride, int64_t extent) {
  const int count = static_cast<int>(extent);
  return {static_cast<T*>(const_cast<void*>(data)), 2 * stride, 1, count, count, true};
}

template <class T>
LineView<T> real_view(const void* data, int64_t stride, int64_t extent) {
  return {static_cast<T*>(const_cast<void*>(data)), stride, 0, static_cast<int>(extent), 0, false};
}

// `even_origins` says that every line starts at an even offset.
template <class T>
LineView<T> folded_real_view(const void* data, int64_t stride, int64_t extent, bool even_origins) {
  const int count = static_cast<int>(extent);
  return {static_cast<T*>(const_cast<void*>(data)), 2 * stride, stride, (count + 1) / 2, count / 2,
          stride == 1 && count % 2 == 0 && even_origins};
}

}  // namespace jaxops
