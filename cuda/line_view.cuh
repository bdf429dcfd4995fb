#pragma once

#include "cuda/global_memory.cuh"
#include "cuda/line_tile.cuh"

namespace jaxops {

// Lines in global memory, seen as complex points. The same view serves complex lines, real lines
// with no imaginary part, and real lines whose even and odd points pair up as complex ones.
// Parts beyond the counts read as zero and are not written, which is all that padding and
// cropping need.
struct LineView {
  char* data;
  int64_t step, imaginary_offset;  // In bytes.
  int real_count, imaginary_count;
  bool paired;  // Whether each point is one aligned pair.
};

inline LineView complex_view(const void* data, int64_t real_size, int64_t stride, int64_t extent) {
  const int count = static_cast<int>(extent);
  return {static_cast<char*>(const_cast<void*>(data)),
          2 * real_size * stride,
          real_size,
          count,
          count,
          true};
}

inline LineView real_view(const void* data, int64_t real_size, int64_t stride, int64_t extent) {
  return {static_cast<char*>(const_cast<void*>(data)),
          real_size * stride,
          0,
          static_cast<int>(extent),
          0,
          false};
}

// `even_origins` says that every line starts at an even offset.
inline LineView folded_real_view(const void* data, int64_t real_size, int64_t stride,
                                 int64_t extent, bool even_origins) {
  LineView view = complex_view(data, real_size, stride, (extent + 1) / 2);
  view.imaginary_offset = real_size * stride;
  view.imaginary_count = static_cast<int>(extent / 2);
  view.paired = stride == 1 && extent % 2 == 0 && even_origins;
  return view;
}

// One line of a view.
template <class T, class G>
class Line {
 public:
  __device__ Line(const LineView& view, int64_t origin) : view_(view), data_(view.data + origin) {}

  // For views that are known to be paired.
  __device__ __forceinline__ Complex<T> read_pair(int point) const {
    return point < view_.real_count ? load_streaming(at(point * pair_step())) : Complex<T>{0, 0};
  }
  __device__ __forceinline__ void write_pair(int point, Complex<T> value) const {
    if (point < view_.real_count) store_streaming(at(point * pair_step()), value);
  }

  // Points first, first + stride, and so on.
  template <int N>
  __device__ __forceinline__ void read(int first, int stride, Complex<T> (&values)[N]) const {
    if (view_.paired) {
      walk<N>(first, stride, pair_step(), [&](int i, T* from, bool has_real, bool) {
        values[i] = has_real ? load_streaming(from) : Complex<T>{0, 0};
      });
    } else {
      walk<N>(first, stride, view_.step, [&](int i, T* from, bool has_real, bool has_imaginary) {
        values[i] = {has_real ? load_real(from) : T(0),
                     has_imaginary ? load_real(imaginary(from)) : T(0)};
      });
    }
  }

  template <int N>
  __device__ __forceinline__ void write(int first, int stride,
                                        const Complex<T> (&values)[N]) const {
    if (view_.paired) {
      walk<N>(first, stride, pair_step(), [&](int i, T* to, bool has_real, bool) {
        if (has_real) store_streaming(to, values[i]);
      });
    } else {
      walk<N>(first, stride, view_.step, [&](int i, T* to, bool has_real, bool has_imaginary) {
        if (has_real) __stcg(to, values[i].re);
        if (has_imaginary) __stcg(imaginary(to), values[i].im);
      });
    }
  }

 private:
  __device__ int64_t pair_step() const { return G::kContiguous ? sizeof(Complex<T>) : view_.step; }
  __device__ T* at(int64_t bytes) const { return reinterpret_cast<T*>(data_ + bytes); }
  __device__ T* imaginary(T* real) const {
    return reinterpret_cast<T*>(reinterpret_cast<char*>(real) + view_.imaginary_offset);
  }

  template <int N, class Visit>
  __device__ __forceinline__ void walk(int first, int stride, int64_t step, Visit&& visit) const {
    char* address = data_ + first * step;
    const int64_t jump = stride * step;
    const int reals = view_.real_count - first, imaginaries = view_.imaginary_count - first;
#pragma unroll
    for (int i = 0; i < N; ++i, address += jump) {
      visit(i, reinterpret_cast<T*>(address), i * stride < reals, i * stride < imaginaries);
    }
  }

  const LineView& view_;
  char* data_;
};

}  // namespace jaxops
