// Transforms a length with a large prime factor by Bluestein's method. Since 2 j k equals j^2 + k^2
// - (k - j)^2, the transform is a convolution between two multiplications by the chirp exp(-i pi
// j^2 / n). The convolution uses mixed-radix transforms, at a padded length that suits them.
#pragma once

#include <vector>

#include "cpu/kernels/cores/mixed_radix/column_fft.h"
#include "cpu/kernels/cores/mixed_radix/row_fft.h"

namespace jaxops::JAXOPS_ISA {

// ChirpFft transforms one contiguous line if `IsRow`, and otherwise one line in each lane.
template <class T, bool IsRow>
class ChirpFft {
 public:
  explicit ChirpFft(int64_t length);

  int64_t footprint() const;
  int64_t work_size() const { return padded_size() + stages_.work_size(); }  // Counts Points.

  // Transforms `data` in place.
  void run(T* data, bool inverse, T scale, const RowResources<T>& resources) const;

 private:
  using Stages = std::conditional_t<IsRow, RowFft<T>, ColumnFft<T>>;
  using Factor = std::conditional_t<IsRow, Points<T>, Complex<T>>;
  static constexpr int64_t kPointsPerVector = IsRow ? kLanes<T> : 1;

  int64_t padded_size() const { return ceil_div(stages_.length(), kPointsPerVector); }

  int64_t length_;
  Stages stages_;
  std::vector<Factor> chirp_, filter_;  // The filter is the spectrum of the chirp's conjugate.
};

}  // namespace jaxops::JAXOPS_ISA
