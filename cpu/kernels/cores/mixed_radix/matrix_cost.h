// The cost model for transforming a line as a matrix: first its columns, and then the columns of
// its transpose. Both times, `lanes` columns share a vector, and the last vector may overlap the
// one before.
#pragma once

#include <algorithm>
#include <cmath>

#include "cpu/kernels/cores/mixed_radix/column_fft.h"

namespace jaxops::JAXOPS_ISA {

// Returns the lanes spent per line when whole vectors of `lanes` cover `count` lines.
inline double lanes_per_line(int64_t count, int lanes) {
  return static_cast<double>(round_up(count, lanes)) / count;
}

// Returns the fraction of the lanes that do useful work, over both sets of columns.
inline double occupancy_of_matrix(int64_t rows, int64_t columns, int lanes) {
  return 2 / (lanes_per_line(rows, lanes) + lanes_per_line(columns, lanes));
}

// Estimates the time per point of the whole transform. The unit is the time of one stage.
template <class T>
double cost_of_matrix(int64_t rows, int64_t columns, int lanes) {
  const auto half = [&](int64_t points, int64_t lines) {
    const double overflow =
        std::log2(points * sizeof(Points<T>) / double(cpu_tuning::kMaxPanelBytes));
    return (ColumnFft<T>::cost(points) + cpu_tuning::kCostOfHalfTranspose +
            std::max(overflow, 0.0)) *
           lanes_per_line(lines, lanes);
  };
  return half(rows, columns) + half(columns, rows);
}

}  // namespace jaxops::JAXOPS_ISA
