// Transforms short contiguous lines as packed rows: several at once, one in each subvector (see
// points.h). Each line is seen as a matrix, as in row_fft.h, but has only a subvector to fill. So
// the matrix's sides can be short, and its transpose needs no shuffle across subvectors. The first
// stage transposes in registers, and a line of up to 256 points is stored only twice:
//
//   array  ->  butterflies, transpose, twiddles  ->  workspace  ->  butterflies  ->  array
#pragma once

#include <vector>

#include "cpu/kernels/cores/mixed_radix/column_fft.h"

namespace jaxops::JAXOPS_ISA {

// The addresses of one group of packed rows. With pitches of zero, all are the same row.
template <class T>
struct PackedRows {
  const T* in;
  T* out;
  Offsets pitch;  // The distances between the rows, in real numbers.
  // Two regions of memory, each as large as the rows together, which are prefetched during the
  // transform.
  const T *next_input, *result;
};

template <class T>
class PackedRowsFft {
 public:
  // Whether all prime factors of `length` have stages, and it forms a matrix whose sides each fill
  // a subvector.
  static bool takes(int64_t length);

  PackedRowsFft(int64_t length, bool inverse);

  int64_t length() const { return rows_ * columns_; }
  int64_t footprint() const { return second_.footprint() + twiddles_.size() * sizeof(T); }
  // Returns the fraction of the lanes that do useful work.
  double occupancy() const;
  // Returns the workspace, in Points.
  int64_t work_size() const { return columns_ * row_vectors() + second_.work_size(row_vectors()); }

  // Transforms the rows. The input and the output may be the same.
  void run(const PackedRows<T>& packed, T scale, Points<T>* work) const;

 private:
  int64_t row_vectors() const { return ceil_div(rows_, kNarrowLanes<T>); }

  template <int Rows>
  void run_first(const PackedRows<T>& packed, Points<T>* transposed) const;

  int64_t rows_, columns_;
  bool inverse_;
  void (PackedRowsFft::*first_)(const PackedRows<T>&, Points<T>*) const;
  ColumnFft<T> second_;
  // The twiddles are indexed by column, and then by subvector of rows. Each entry is a subvector of
  // real parts followed by one of imaginary parts.
  std::vector<T> twiddles_;
};

}  // namespace jaxops::JAXOPS_ISA
