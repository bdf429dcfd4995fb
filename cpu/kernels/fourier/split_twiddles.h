// The step between the halves of a SplitPass, which multiplies point k of a line in column j by the
// root of unity w^(j k).
//
// Each lane has its own j, so looking up a vector of roots is slow. With k = coarse + fine, the
// root is the product of one from a short table of fine roots and one coarse root for each run of
// points. Unlike a recurrence, that keeps the error from growing along the line.
#pragma once

#include "common/fourier/plan.h"
#include "common/math/complex.h"
#include "cpu/kernels/cores/roots.h"
#include "cpu/kernels/lines/bundle.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {

template <class T>
class SplitTwiddles {
 public:
  SplitTwiddles(const SplitPass& split, bool inverse)
      : roots_(split.rows * split.columns, inverse),
        columns_(split.columns),
        lines_per_column_(split.lines_per_column),
        lines_(split.first.lines()) {}

  template <int Lanes, class Place>
  void operator()(Buffer<T, Lanes, Place>& buffer) const {
    using Point = Complex<LineVector<T, Lanes>>;
    constexpr int64_t kFine = cpu_tuning::kFineTwiddles;
    int64_t columns[Lanes];
    for (int lane = 0; lane < Lanes; ++lane) {
      columns[lane] = smaller(buffer.first_line + lane, lines_ - 1) / lines_per_column_ % columns_;
    }
    const auto roots_at = [&](int64_t k) {
      alignas(Point) T parts[2][Lanes];
      for (int lane = 0; lane < Lanes; ++lane) {
        const Complex<T> root = roots_(k * columns[lane]);
        parts[0][lane] = root.re;
        parts[1][lane] = root.im;
      }
      return Point{load<LineVector<T, Lanes>>(parts[0]), load<LineVector<T, Lanes>>(parts[1])};
    };
    Point* const points = reinterpret_cast<Point*>(buffer.data);
    const int64_t rows = buffer.size / 2;
    Point fine[kFine];
    for (int64_t k = 0; k < smaller(kFine, rows); ++k) fine[k] = roots_at(k);
    for (int64_t start = 0; start < rows; start += kFine) {
      const Point coarse = roots_at(start);
      for (int64_t k = start; k < smaller(start + kFine, rows); ++k) {
        points[k] = points[k] * (coarse * fine[k - start]);
      }
    }
  }

 private:
  Roots<T> roots_;
  int64_t columns_, lines_per_column_, lines_;
};

}  // namespace jaxops::JAXOPS_ISA
