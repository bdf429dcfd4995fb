// The transform of short contiguous lines, a squad of them at a time (see points.h). Each line is
// seen as a matrix, as in row_fft.h, but has only a subvector to fill. So its sides can be short,
// and the transpose between them needs no shuffle across subvectors. The first stage does it in
// registers, and a line of up to 256 points is stored only twice:
//
//   array  ->  butterflies, transpose, twiddles  ->  workspace  ->  butterflies  ->  array
#pragma once

#include <vector>

#include "cpu/kernels/cores/mixed_radix/column_fft.h"

namespace jaxops::JAXOPS_ISA {

// Where a squad's rows lie. With pitches of zero they are all the same row.
template <class T>
struct PackedRows {
  const T* in;
  T* out;
  Offsets pitch;  // In real numbers.
  // Two stretches as large as the squad, which are prefetched while it is transformed.
  const T *next_input, *result;
};

template <class T>
class PackedRowsFft {
 public:
  // Whether `length` has stages, and makes a matrix whose sides each fill a subvector.
  static bool takes(int64_t length);

  PackedRowsFft(int64_t length, bool inverse);

  int64_t length() const { return rows_ * columns_; }
  int64_t footprint() const { return second_.footprint() + twiddles_.size() * sizeof(T); }
  // The share of its lanes that do useful work.
  double occupancy() const;
  // In Points.
  int64_t work_size() const { return columns_ * row_vectors() + second_.work_size(row_vectors()); }

  // The input and the output may be the same.
  void run(const PackedRows<T>& packed, T scale, Points<T>* work) const;

 private:
  int64_t row_vectors() const { return ceil_div(rows_, kNarrowLanes<T>); }

  template <int Rows>
  void run_first(const PackedRows<T>& packed, Points<T>* transposed) const;

  int64_t rows_, columns_;
  bool inverse_;
  void (PackedRowsFft::*first_)(const PackedRows<T>&, Points<T>*) const;
  ColumnFft<T> second_;
  // By column, and then by subvector of rows: its real parts, and its imaginary parts.
  std::vector<T> twiddles_;
};

}  // namespace jaxops::JAXOPS_ISA
