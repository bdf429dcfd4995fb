// The step between the halves of a SplitPass, which multiplies point k of a line in column j by the
// root of unity w^(j k).
//
// Each lane has its own j, so looking up a vector of roots is slow. With k = coarse + fine, the
// root is the product of one from a short table of fine roots and one coarse root for each run of
// points. Unlike a recurrence, that keeps the error from growing along the line.
#pragma once

#include <cmath>

#include "common/fourier/plan.h"
#include "common/math/complex.h"
#include "cpu/kernels/cores/mixed_radix/roots.h"
#include "cpu/kernels/lines/lane_batch.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {

template <class T>
class SplitTwiddles {
 public:
  SplitTwiddles(const SplitPass& split, bool inverse)
      : roots_(split.rows * split.columns, inverse),
        columns_(split.columns),
        lines_per_column_(split.lines_per_column),
        lines_(split.first.lines()),
        fine_count_(smaller(std::lround(std::sqrt(split.rows)), cpu_tuning::kMaxFineTwiddles)) {}

  template <int Lanes, class Place>
  void operator()(Buffer<T, Lanes, Place>& buffer) const {
    using Point = Complex<LineVector<T, Lanes>>;
    int64_t columns[Lanes];
    for (int lane = 0; lane < Lanes; ++lane) {
      columns[lane] = smaller(buffer.first_line + lane, lines_ - 1) / lines_per_column_ % columns_;
    }
    const auto look_up = [&](int64_t k, Point& roots) {
      Complex<T> root{};
      for (int lane = 0; lane < Lanes; ++lane) {
        if (lane == 0 || columns[lane] != columns[lane - 1]) root = roots_(k * columns[lane]);
        store(reinterpret_cast<T*>(&roots.re) + lane, root.re);
        store(reinterpret_cast<T*>(&roots.im) + lane, root.im);
      }
    };
    Point* const points = reinterpret_cast<Point*>(buffer.data);
    const int64_t rows = buffer.size / 2, count = fine_count_;
    Point fine[cpu_tuning::kMaxFineTwiddles], looked_up;
    for (int64_t k = 0; k < count; ++k) look_up(k, fine[k]);
    for (int64_t start = 0; start < rows; start += count) {
      look_up(start, looked_up);
      const Point coarse = looked_up;
      for (int64_t k = start; k < smaller(start + count, rows); ++k) {
        points[k] = points[k] * (coarse * fine[k - start]);
      }
    }
  }

 private:
  Roots<T> roots_;
  int64_t columns_, lines_per_column_, lines_;
  // The number of fine roots. The look-ups are fewest if there are as many as there are coarse
  // roots.
  int64_t fine_count_;
};

}  // namespace jaxops::JAXOPS_ISA
