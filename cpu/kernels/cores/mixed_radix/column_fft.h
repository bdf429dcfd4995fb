// Transforms lines that lie side by side, one in each lane, like the columns of a matrix.
//
// The first stage reads the source, and cuts each line into independent sub-transforms. Each of
// those goes through its other stages in place while it is in L1, and the last stage puts its
// points where they belong in the target:
//
//   source  [               1               ]     numbers give the order of the work
//   work    [   2   |   4   |   6   |   8   ]
//   target  [3 5 7 9 3 5 7 9 3 5 7 9 3 5 7 9]
//
// The inverse transform is the same, with the target's points in reverse order.
#pragma once

#include <vector>

#include "cpu/kernels/cores/mixed_radix/stages.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {

// Returns the product of the prime factors of `length` that are too large for a stage.
int64_t part_without_stages(int64_t length);

template <class T>
struct Columns {
  T* data;
  int64_t stride;  // The distance between the points of a line, in real numbers.
  Layout layout;   // kPlanar needs whole vectors of lines, and only a target can be kInPackedRows.
  int64_t ahead = 0;  // The offset of the lines that come next, which are prefetched.
  int64_t pitch = 0;  // The distance between packed rows, for kInPackedRows.
};

// Cuts `columns` columns, which must fill at least one vector, into panels that are `width` vectors
// wide. Leftover columns that fill no vector join the last panel, because their vector overlaps the
// one before.
template <class T>
struct ColumnPanels {
  int64_t columns, width;

  int64_t count() const { return ceil_div(columns / kLanes<T>, width); }
  // Returns the distance between panels, in real numbers.
  int64_t step() const { return 2 * width * kLanes<T>; }
  int64_t widest() const { return smaller(width + 1, ceil_div(columns, kLanes<T>)); }
  Range operator[](int64_t panel) const {
    const int64_t begin = panel * width * kLanes<T>, end = begin + width * kLanes<T>;
    return {begin, end + kLanes<T> > columns ? columns : end};
  }
};

// Chooses the panels for `columns` columns of `length` points, in an array of `array_bytes`.
template <class T>
ColumnPanels<T> column_panels_for(int64_t columns, int64_t length, int64_t array_bytes) {
  using namespace cpu_tuning;
  constexpr int64_t kBytes = sizeof(Points<T>);
  const int64_t for_l1 = kMaxPanelBytes / (length * kBytes);
  const int64_t for_memory =
      smaller(kStridedRunBytes / kBytes, kMaxWidePanelBytes / (length * kBytes));
  return {columns,
          larger(larger(for_l1, array_bytes > kMaxNarrowPanelArrayBytes ? for_memory : 0), 1)};
}

template <class T>
class ColumnFft {
 public:
  explicit ColumnFft(int64_t length);

  // Estimates the time per point of a transform of `length`. The unit is the time of one stage.
  static double cost(int64_t length);

  int64_t length() const { return length_; }
  int64_t footprint() const;
  // Returns the workspace, in Points, for lines that fill `width` vectors.
  int64_t work_size(int64_t width = 1) const { return length_ * width + stages_[0].radix; }

  // Transforms `lines` columns. `source` and `target` may be the same.
  void run(const Columns<const T>& source, const Columns<T>& target, int64_t lines, bool inverse,
           T scale, Points<T>* work) const;

  // Transforms one vector of lines in place.
  void run(Points<T>* points, bool inverse, T scale, Points<T>* work) const {
    T* const data = reinterpret_cast<T*>(points);
    run({data, 2 * kLanes<T>, kPlanar}, {data, 2 * kLanes<T>, kPlanar}, kLanes<T>, inverse, scale,
        work);
  }

 private:
  struct Stage {
    int radix;
    int64_t span;  // The length of the sub-transforms that remain after this stage.
    StageKernels<T> kernels;
    std::vector<Complex<T>> twiddles, roots;

    PrimeMatrix<T> matrix() const { return {radix, roots.data()}; }
  };

  int64_t length_;
  std::vector<Stage> stages_;
  // For each butterfly of the last stage, the index of its first result in the line.
  std::vector<int32_t> positions_;
};

}  // namespace jaxops::JAXOPS_ISA
