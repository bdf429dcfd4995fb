// Transforms one contiguous line, with vectors along it. The line is seen as a matrix, whose
// columns fill the lanes. The columns are transformed, multiplied by twiddles and stored
// transposed. The columns of that matrix are transformed in turn, which leaves the result in order.
#pragma once

#include <vector>

#include "cpu/kernels/cores/mixed_radix/column_fft.h"
#include "cpu/runtime/threads.h"

namespace jaxops::JAXOPS_ISA {

// The workspace and threads that the transform of one row may use.
template <class T>
struct RowResources {
  Points<T>* work;
  const Threads& threads;
  int workers;
  // The offsets from this row to the next, which is prefetched, in real numbers.
  Offsets next_row = {};
};

template <class T>
class RowFft {
 public:
  // Whether all prime factors of `length` have stages, and it forms a matrix whose sides each fill
  // a vector.
  static bool takes(int64_t length);

  RowFft(int64_t length, bool inverse);

  int64_t length() const { return rows_ * columns_; }
  int64_t footprint() const;
  // Returns the fraction of the lanes that do useful work.
  double occupancy() const;
  // Returns the workspace, in Points. A transform that is not in place may need less.
  int64_t work_size(bool in_place = true) const;

  // Transforms one line. `in` and `out` hold interleaved points, and may be the same.
  void run(const T* in, T* out, T scale, const RowResources<T>& resources) const;

 private:
  struct Transposed {
    T* data;
    int64_t pitch;
  };

  int64_t bytes() const { return length() * sizeof(Complex<T>); }
  int64_t row_vectors() const { return ceil_div(rows_, kLanes<T>); }
  int64_t padded_row_vectors() const;
  int64_t panel_work_size() const;
  bool transposes_into_output(bool in_place) const;

  void run_first(int64_t panel, const T* in, int64_t ahead, Transposed target,
                 Points<T>* work) const;
  template <bool IsFactored>
  void transpose(const Points<T>* tile, Range columns, Transposed target) const;

  int64_t rows_, columns_;
  bool inverse_;
  ColumnFft<T> first_, second_;
  ColumnPanels<T> first_panels_, second_panels_;
  // The twiddles are indexed by column, and then by vector of rows. A large table is kept as a
  // product: `twiddles_` then has only the first vector of rows, and `coarse_twiddles_` the factor
  // for each vector.
  std::vector<Points<T>> twiddles_;
  std::vector<Complex<T>> coarse_twiddles_;
};

}  // namespace jaxops::JAXOPS_ISA
