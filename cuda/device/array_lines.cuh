#pragma once

#include "cuda/device/caching.cuh"
#include "cuda/device/line_tile.cuh"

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
    return caching_.pair(point < view_.real_count, at(data_, point, pair_step()));
  }
  __device__ __forceinline__ void write_pair(int point, Complex<T> value) const {
    caching_.store(point < view_.real_count, at(data_, point, pair_step()), value);
  }

  // Points first, first + stride, and so on.
  template <int N>
  __device__ __forceinline__ void read(int first, int stride, Complex<T> (&values)[N]) const {
    if (view_.paired) {
      walk<N>(first, stride, pair_step(), [&](int i, T* real, T*, bool has_real, bool) {
        values[i] = caching_.pair(has_real, real);
      });
    } else {
      walk<N>(first, stride, view_.step,
              [&](int i, T* real, T* imaginary, bool has_real, bool has_imaginary) {
                values[i] = {caching_.real(has_real, real),
                             caching_.real(has_imaginary, imaginary)};
              });
    }
  }

  template <int N>
  __device__ __forceinline__ void write(int first, int stride,
                                        const Complex<T> (&values)[N]) const {
    if (view_.paired) {
      walk<N>(first, stride, pair_step(), [&](int i, T* real, T*, bool has_real, bool) {
        caching_.store(has_real, real, values[i]);
      });
    } else {
      walk<N>(first, stride, view_.step,
              [&](int i, T* real, T* imaginary, bool has_real, bool has_imaginary) {
                caching_.store(has_real, real, values[i].re);
                caching_.store(has_imaginary, imaginary, values[i].im);
              });
    }
  }

  // Once the block has read its lines, spares DRAM their write-back. Lines that lie side by side
  // must share each cache line only within the tile.
  __device__ __forceinline__ void discard(const LineTile<T, G>& tile) const {
    constexpr int kThreads = G::tile().threads_per_line,
                  kSharers = kCacheLineBytes / sizeof(Complex<T>);
    const auto rounded_down = [](const void* address) {
      return reinterpret_cast<uintptr_t>(address) / kCacheLineBytes * kCacheLineBytes;
    };
    if constexpr (G::kContiguous) {
      const uintptr_t first =
          rounded_down(data_ + kCacheLineBytes - 1) + tile.lane() * kCacheLineBytes;
      if (first < rounded_down(at(data_, view_.real_count, pair_step()))) Caching::discard(first);
    } else {
      const int point = tile.lane() + static_cast<int>(tile.line() % kSharers) * kThreads;
      if (point < view_.real_count) Caching::discard(rounded_down(at(data_, point, pair_step())));
    }
  }

 private:
  using Caching = typename G::Caching;

  __device__ int64_t pair_step() const { return G::kContiguous ? sizeof(Complex<T>) : view_.step; }

  // The steps of a fixed geometry fit 32 bits, which makes this one instruction.
  __device__ __forceinline__ static T* at(void* start, int points, int64_t step) {
    const int64_t bytes =
        G::kFixed ? uint64_t{static_cast<uint32_t>(points)} * static_cast<uint32_t>(step)
                  : points * step;
    return reinterpret_cast<T*>(static_cast<char*>(start) + bytes);
  }

  template <int N, class Visit>
  __device__ __forceinline__ void walk(int first, int stride, int64_t step, Visit&& visit) const {
    T* const real = at(data_, first, step);
    T* const imaginary = at(real, 1, view_.imaginary_offset);
    const int reals = view_.real_count - first, imaginaries = view_.imaginary_count - first;
    T* next = real;
#pragma unroll
    for (int i = 0; i < N; ++i, next = at(next, stride, step)) {
      // A run-time stride has its multiples added up instead, which takes fewer registers.
      visit(i, G::kFixed ? at(real, i * stride, step) : next,
            G::kFixed ? at(imaginary, i * stride, step) : at(next, 1, view_.imaginary_offset),
            i * stride < reals, i * stride < imaginaries);
    }
  }

  const LineView& view_;
  char* data_;
  const Caching caching_{};
};

}  // namespace jaxops
