// The transform of one contiguous line, with vectors along it. The line is seen as a matrix, whose
// columns fill the lanes. These are transformed, multiplied by twiddles and stored transposed, and
// the columns of that matrix are transformed in turn, which leaves the result in order.
#pragma once

#include <vector>

#include "cpu/kernels/cores/mixed_radix/column_fft.h"
#include "cpu/runtime/threads.h"

namespace jaxops::JAXOPS_ISA {

// What the transform of a row may use.
template <class T>
struct RowResources {
  Points<T>* work;
  const Threads& threads;
  int workers;
  Offsets next_row = {};  // From this one, in real numbers. It is worth prefetching.
};

template <class T>
class RowFft {
 public:
  // Whether `length` has stages, and makes a matrix whose sides each fill a vector.
  static bool takes(int64_t length);

  RowFft(int64_t length, bool inverse);

  int64_t length() const { return rows_ * columns_; }
  int64_t footprint() const;
  // The share of its lanes that do useful work.
  double occupancy() const;
  // In Points. Less may be needed if the line is not transformed in place.
  int64_t work_size(bool in_place = true) const;

  // Both hold interleaved points, and may be the same.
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
  // By column, and then by vector of rows. A large table is kept as a product: `twiddles_` then has
  // only the first vector of rows, and `coarse_twiddles_` the factor for each vector.
  std::vector<Points<T>> twiddles_;
  std::vector<Complex<T>> coarse_twiddles_;
};

}  // namespace jaxops::JAXOPS_ISA
