// Real transforms of even length, at half the cost of complex ones. Neighbouring real points pair
// up as complex ones, and points k and n - k of their spectrum together give those of the real
// line.
#pragma once

#include "common/fourier/plan.h"
#include "cpu/kernels/cores/column_fft.h"
#include "cpu/kernels/cores/row_fft.h"

namespace jaxops::JAXOPS_ISA {

// What is done to a half spectrum after it is made, or before it is used. Conjugating it has the
// effect of flipping the sign of the transform's exponent.
struct HalfSpectrumFactors {
  Weights weights = {};
  bool conjugate = false;
};

// One line in each lane.
template <class T>
class RealColumnFft {
 public:
  RealColumnFft(int64_t length, bool to_half);

  int64_t footprint() const { return 2 * complex_.footprint(); }
  int64_t work_size() const { return complex_.work_size(); }

  // In place. `scale` is for the real points of an inverse transform.
  void run(Points<T>* data, const HalfSpectrumFactors& factors, T scale, Points<T>* work) const;

 private:
  bool to_half_;
  ColumnFft<T> complex_;
  std::vector<Complex<T>> twiddles_;
};

// One contiguous line. RowFft must take half of its length.
template <class T>
class RealRowFft {
 public:
  RealRowFft(int64_t length, bool to_half);

  int64_t footprint() const { return complex_.footprint() + twiddles_.size() * sizeof(Points<T>); }
  double occupancy() const { return complex_.occupancy(); }
  int64_t work_size(bool in_place = true) const {
    return complex_.work_size(in_place || !to_half_);
  }

  void run(const T* in, T* out, const HalfSpectrumFactors& factors, T scale,
           const RowResources<T>& resources) const;

 private:
  template <bool ToHalf>
  void mix(const T* in, T* out, const HalfSpectrumFactors& factors,
           const RowResources<T>& resources) const;

  bool to_half_;
  RowFft<T> complex_;
  std::vector<Points<T>> twiddles_;
};

}  // namespace jaxops::JAXOPS_ISA
