// A long axis is transformed in two passes; see SplitPass in common/fourier/plan.h. This is the
// Store of the first. It multiplies point k of a line in column j by exp(-2 pi i j k / (rows *
// columns)).
#pragma once

#include "cuda/device/line_pass.cuh"

namespace jaxops {

template <class T, class Inner>
struct TwiddledStore {
  static constexpr Access kAccess = Access::kPoints;

  Inner inner;
  Divisor<int64_t> lines_per_column, columns;

  template <class G>
  struct Line {
    typename Inner::template Line<G> inner;
    int column, order;
    T half_turns_each;

    __device__ __forceinline__ void write(int point, int, const Complex<T> (&value)[1]) const {
      // The angle is reduced to at most half a turn either way, which keeps more of its bits.
      const int power = point * column, shortest = 2 * power > order ? order - power : -power;
      Complex<T> factor;
      sincospi(shortest * half_turns_each, &factor.im, &factor.re);
      inner.put(point, value[0] * factor, false);
    }
    __device__ void close(int thread, int threads) const { inner.close(thread, threads); }
  };

  template <class G>
  __device__ Line<G> open(const G& geometry, const Buffers& buffers, int64_t line) const {
    const int64_t column = columns.divide(lines_per_column.divide(line).quotient).remainder;
    const int order = geometry.length * static_cast<int>(columns.value());
    return {inner.open(geometry, buffers, line), static_cast<int>(column), order, T(2) / order};
  }
};

}  // namespace jaxops
