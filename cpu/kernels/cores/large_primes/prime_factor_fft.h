// The prime-factor algorithm of Good and Thomas, with one line in each lane. It confines a
// convolution to the part of a length that has no stages. That part p and its cofactor m have no
// common divisor, so the transform is one of an m x p matrix, without twiddles:
//
//   element (r, j) is the line's point (r p + j m) mod n
//   the line's bin k is element (k mod m, k mod p) of the matrix's transform
#pragma once

#include "cpu/kernels/cores/mixed_radix/column_fft.h"

namespace jaxops::JAXOPS_ISA {

template <class T>
class PrimeFactorFft {
 public:
  explicit PrimeFactorFft(int64_t length)
      : row_length_(part_without_stages(length)),
        columns_(length / row_length_),
        width_(larger(cpu_tuning::kMaxPanelBytes / (columns_.length() * sizeof(Points<T>)), 1)) {}

  int64_t footprint() const { return columns_.footprint(); }

  // Returns the workspace, in Points, given that of a row's transform.
  int64_t work_size(int64_t for_row) const {
    return length() + larger(for_row, columns_.length() * width_ + columns_.work_size(width_));
  }

  // transform_row(row, work) must transform a row in place, without scaling it.
  template <class TransformRow>
  void run(Points<T>* points, bool inverse, T scale, Points<T>* work,
           TransformRow&& transform_row) const {
    const int64_t n = length(), rows = columns_.length(), size = row_length_;
    Points<T>*const panel = work + n, *const rest = panel + rows * width_;
    for (int64_t r = 0; r < rows; ++r) {
      Points<T>* const row = work + r * size;
      for (int64_t j = 0, at = r * size; j < size; ++j, at += at + rows < n ? rows : rows - n)
        row[j] = points[at];
      transform_row(row, panel);
    }
    constexpr int64_t kReals = 2 * kLanes<T>;
    for (int64_t first = 0; first < size; first += width_) {
      const int64_t width = smaller(width_, size - first), step = size % rows;
      columns_.run({reinterpret_cast<T*>(work + first), size * kReals, kPlanar},
                   {reinterpret_cast<T*>(panel), width * kReals, kPlanar}, width * kLanes<T>,
                   inverse, scale, rest);
      for (int64_t j = 0; j < width; ++j) {
        for (int64_t k = first + j, r = k % rows; k < n; k += size) {
          points[k] = panel[r * width + j];
          r += r + step < rows ? step : step - rows;
        }
      }
    }
  }

 private:
  int64_t length() const { return row_length_ * columns_.length(); }

  int64_t row_length_;
  ColumnFft<T> columns_;
  int64_t width_;  // The number of columns that are transformed at once.
};

}  // namespace jaxops::JAXOPS_ISA
