// The Load and Store for lines of a plain array. They pad, crop, promote, scale and conjugate.
//
// A LineView presents three kinds of line as complex points:
//
//   complex        | re im | re im | ...
//   real           | re    | re    | ...      the imaginary parts are absent
//   real in pairs  | x0 x1 | x2 x3 | ...      even and odd points pair up; see half_spectrum.cuh
//
// An absent real or imaginary part reads as zero and is not written, which is all that padding and
// cropping need.
#pragma once

#include "cuda/device/caching.cuh"
#include "cuda/device/line_pass.cuh"

namespace jaxops {

template <class Index>
struct LineView {
  Address address;
  int64_t step, imaginary_offset;  // Both are in bytes.
  int real_count, imaginary_count;
  bool paired;  // Whether each point is one aligned pair, which a single access moves.
  LineOrigins<Index> origins;  // Where each line starts, in bytes.
};

// The addresses of one line of a view.
template <class T, class G, class Index>
class ViewedLine {
 public:
  __device__ ViewedLine(const LineView<Index>& view, const Buffers& buffers, int64_t line)
      : view(view), data(buffers[view.address] + view.origins.at(static_cast<Index>(line))) {}

  // `pair` and `has_pair` may be used only if the view is paired.
  __device__ __forceinline__ T* pair(int point) const { return at(data, point, pair_step()); }
  __device__ bool has_pair(int point) const { return point < view.real_count; }

  // Visits the N points first, first + step, and so on. If the view is paired, it calls whole(i,
  // address, is_present) for each. Otherwise it calls parts(i, real address, imaginary address,
  // has_real, has_imaginary).
  template <int N, class Whole, class Parts>
  __device__ __forceinline__ void visit(int first, int step, Whole&& whole, Parts&& parts) const {
    if (view.paired) {
      walk<N>(first, step, pair_step(),
              [&](int i, T* real, T*, bool has_real, bool) { whole(i, real, has_real); });
    } else {
      walk<N>(first, step, view.step, parts);
    }
  }

  const LineView<Index>& view;
  char* const data;

 private:
  __device__ int64_t pair_step() const { return G::kContiguous ? sizeof(Complex<T>) : view.step; }

  // Returns the address that lies `points` steps after `start`. With a fixed geometry a step fits
  // 32 bits, so the address takes one instruction.
  __device__ __forceinline__ static T* at(void* start, int points, int64_t bytes_each) {
    const int64_t bytes =
        G::kFixed ? uint64_t{static_cast<uint32_t>(points)} * static_cast<uint32_t>(bytes_each)
                  : points * bytes_each;
    return reinterpret_cast<T*>(static_cast<char*>(start) + bytes);
  }

  template <int N, class Visit>
  __device__ __forceinline__ void walk(int first, int step, int64_t bytes, Visit&& visit) const {
    T* const real = at(data, first, bytes);
    T* const imaginary = at(real, 1, view.imaginary_offset);
    const int reals = view.real_count - first, imaginaries = view.imaginary_count - first;
    T* next = real;
#pragma unroll
    for (int i = 0; i < N; ++i, next = at(next, step, bytes)) {
      // With a run-time geometry, addresses advance by repeated addition, which takes fewer
      // registers than multiplying.
      visit(i, G::kFixed ? at(real, i * step, bytes) : next,
            G::kFixed ? at(imaginary, i * step, bytes) : at(next, 1, view.imaginary_offset),
            i * step < reals, i * step < imaginaries);
    }
  }
};

template <class T, class Index = int64_t, class Caching = Streaming>
struct ArrayLoad {
  static constexpr Access kAccess = Access::kRuns;
  static constexpr int kPointsInFlight = 8;

  LineView<Index> view;
  T imaginary_sign;
  // The factor on a half spectrum's DC and Nyquist bins, which are real. It is 0 if the line is no
  // half spectrum.
  T end_weight;

  template <class G>
  struct Line {
    const ArrayLoad& load;
    ViewedLine<T, G, Index> viewed;
    Caching caching;

    __device__ __forceinline__ Complex<T> fetch(int point) const {
      return caching.pair(viewed.has_pair(point), viewed.pair(point));
    }
    __device__ Complex<T> weigh(Complex<T> value, bool is_end) const {
      if (is_end && load.end_weight != 0) return {value.re * load.end_weight, 0};
      return {value.re, value.im * load.imaginary_sign};
    }

    template <int N>
    __device__ __forceinline__ void read(int first, int step, Complex<T> (&values)[N]) const {
      viewed.template visit<N>(
          first, step,
          [&](int i, T* pair, bool present) { values[i] = caching.pair(present, pair); },
          [&](int i, T* real, T* imaginary, bool has_real, bool has_imaginary) {
            values[i] = {caching.real(has_real, real), caching.real(has_imaginary, imaginary)};
          });
#pragma unroll
      for (int i = 0; i < N; ++i) values[i] = weigh(values[i], i == 0 && first == 0);
    }
    __device__ void close(int, int) const {}
  };

  template <class G>
  __device__ Line<G> open(const G&, const Buffers& buffers, int64_t line) const {
    return {*this, {view, buffers, line}, Caching()};
  }
};

// The zeros that are written after a transform's points, if the output is longer than the
// transform.
template <class T>
struct ZeroPadding {
  int64_t offset, step;  // Both are in bytes; `offset` counts from the line's start.
  int64_t points;
  int width;  // 1 for real points, 2 for complex ones.

  __device__ __forceinline__ void write(char* line, int thread, int threads) const {
    if (points <= 0) return;
#pragma unroll 1
    for (int64_t point = thread; point < points; point += threads) {
      T* const to = reinterpret_cast<T*>(line + offset + point * step);
      to[0] = to[width - 1] = 0;
    }
  }
};

template <class T, class Index = int64_t, class Caching = Streaming>
struct ArrayStore {
  static constexpr Access kAccess = Access::kRuns;

  LineView<Index> view;
  T real_weight, imaginary_weight;
  T end_weight;  // See ArrayLoad::end_weight.
  ZeroPadding<T> padding;

  template <class G>
  struct Line {
    const ArrayStore& store;
    ViewedLine<T, G, Index> viewed;
    Caching caching;

    __device__ Complex<T> weigh(Complex<T> value, bool is_end) const {
      if (is_end && store.end_weight != 0) return {value.re * store.end_weight, 0};
      return {value.re * store.real_weight, value.im * store.imaginary_weight};
    }
    // Stores one point. The view must be paired.
    __device__ __forceinline__ void put(int point, Complex<T> value, bool is_end) const {
      caching.store(viewed.has_pair(point), viewed.pair(point), weigh(value, is_end));
    }

    template <int N>
    __device__ __forceinline__ void write(int first, int step,
                                          const Complex<T> (&values)[N]) const {
      Complex<T> weighed[N];
#pragma unroll
      for (int i = 0; i < N; ++i) weighed[i] = weigh(values[i], i == 0 && first == 0);
      viewed.template visit<N>(
          first, step,
          [&](int i, T* pair, bool present) { caching.store(present, pair, weighed[i]); },
          [&](int i, T* real, T* imaginary, bool has_real, bool has_imaginary) {
            caching.store(has_real, real, weighed[i].re);
            caching.store(has_imaginary, imaginary, weighed[i].im);
          });
    }
    __device__ void close(int thread, int threads) const {
      store.padding.write(viewed.data, thread, threads);
    }
  };

  template <class G>
  __device__ Line<G> open(const G&, const Buffers& buffers, int64_t line) const {
    return {*this, {view, buffers, line}, Caching()};
  }
};

}  // namespace jaxops
