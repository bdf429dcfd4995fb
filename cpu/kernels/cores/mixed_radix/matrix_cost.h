// What it takes to transform a line as a matrix: first its columns, and then those of its
// transpose. Both times `lanes` columns go side by side, and the last of them may overlap those
// before.
#pragma once

#include <algorithm>
#include <cmath>

#include "cpu/kernels/cores/mixed_radix/column_fft.h"

namespace jaxops::JAXOPS_ISA {

// How many lanes it takes to cover `count` lines, for each of them.
inline double lanes_per_line(int64_t count, int lanes) {
  return static_cast<double>(round_up(count, lanes)) / count;
}

// The share of the lanes that do useful work.
inline double occupancy_of_matrix(int64_t rows, int64_t columns, int lanes) {
  return 2 / (lanes_per_line(rows, lanes) + lanes_per_line(columns, lanes));
}

// The time that a point takes, in stages.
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
