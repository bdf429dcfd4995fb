// Blocks of a convolution between global memory and a thread's registers.
//
// A real block of 2 m points becomes m complex ones, (x[j] - i x[j + m]) w^j with w^m = -i. Their
// cyclic convolution is the negacyclic one of the real blocks, which serves overlap-save just as
// well, and unlike a half spectrum it needs no step that pairs bins up.
#pragma once

#include "common/signal/convolve.h"
#include "cuda/device/line_tile.cuh"

namespace jaxops {

template <class T>
struct BlockFormat {
  int length;               // Complex points.
  const Complex<T>* twist;  // w^j for real data, else null.
};

template <class T>
class BlockView {
 public:
  __device__ BlockView(const BlockFormat<T>& format, const Sequence& sequence, int64_t origin,
                       const Window& window)
      : format_(format), begin_(window.begin), count_(window.end - window.begin) {
    const int64_t size = format.twist ? sizeof(T) : sizeof(Complex<T>);
    const int64_t first = sequence.reversed ? sequence.length - 1 - window.start : window.start;
    step_ = (sequence.reversed ? -size : size) * sequence.stride;
    data_ = static_cast<char*>(const_cast<void*>(sequence.data)) +
            (origin + first * sequence.stride) * size;
  }

  // Points first, first + stride, and so on. `shift(t)` is added to the index of element t.
  template <int N, class Shift>
  __device__ __forceinline__ void read(int first, int stride, Complex<T> (&values)[N],
                                       Shift&& shift) const {
    const auto from = [&](int t) { return at(t) + shift(t) * step_; };
    if (!format_.twist) {
#pragma unroll
      for (int i = 0, t = first; i < N; ++i, t += stride) {
        values[i] = has(t) ? load_streaming(reinterpret_cast<T*>(from(t))) : Complex<T>{0, 0};
      }
      return;
    }
    const auto element = [&](int t) {
      return has(t) ? load_real(reinterpret_cast<T*>(from(t))) : T(0);
    };
#pragma unroll
    for (int i = 0, t = first; i < N; ++i, t += stride)
      values[i] = {element(t), element(t + format_.length)};
#pragma unroll
    for (int i = 0; i < N; ++i)
      values[i] = values[i].conj() * load_constant(format_.twist + first + i * stride);
  }

  template <int N>
  __device__ __forceinline__ void read(int first, int stride, Complex<T> (&values)[N]) const {
    read(first, stride, values, [](int) { return 0; });
  }

  // Takes the conjugate of the convolution, which is what a forward transform leaves.
  template <int N>
  __device__ __forceinline__ void write(int first, int stride,
                                        const Complex<T> (&values)[N]) const {
    if (!format_.twist) {
#pragma unroll
      for (int i = 0, t = first; i < N; ++i, t += stride) {
        if (has(t)) store_streaming(reinterpret_cast<T*>(at(t)), values[i].conj());
      }
      return;
    }
    const Complex<T>* const twist = afresh(format_.twist) + first;
#pragma unroll
    for (int i = 0, t = first; i < N; ++i, t += stride) {
      const Complex<T> value = values[i] * load_constant(twist + i * stride);
      if (has(t)) *reinterpret_cast<T*>(at(t)) = value.re;
      if (has(t + format_.length)) *reinterpret_cast<T*>(at(t + format_.length)) = value.im;
    }
  }

 private:
  __device__ bool has(int t) const { return static_cast<unsigned>(t - begin_) < count_; }
  __device__ char* at(int t) const { return data_ + t * step_; }

  const BlockFormat<T>& format_;
  char* data_;
  int64_t step_;
  int begin_;
  unsigned count_;
};

}  // namespace jaxops
