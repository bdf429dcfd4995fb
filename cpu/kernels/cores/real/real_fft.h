// Real transforms of even length, at half the cost of complex ones. Neighbouring real points pair
// up as complex ones, and points k and n - k of their spectrum together give those of the real
// line.
#pragma once

#include "common/fourier/plan.h"
#include "cpu/kernels/cores/mixed_radix/packed_rows_fft.h"
#include "cpu/kernels/cores/mixed_radix/row_fft.h"

namespace jaxops::JAXOPS_ISA {

// What is done to a half spectrum after it is made, or before it is used. Conjugating it has the
// effect of flipping the sign of the transform's exponent.
struct HalfSpectrumFactors {
  Weights weights = {};
  bool conjugate = false;
};

// The real cores have one sign of the exponent for each direction. Conjugation gives the other.
inline HalfSpectrumFactors half_spectrum_factors(FftKind kind, bool inverse, Weights weights) {
  return {weights, kind == FftKind::kRealToHalf ? inverse : !inverse};
}

// The spectrum of the pairs is halved as it is made, so that no sum is larger than its result.
constexpr double kScaleOfPairs = 0.5;

// Turns the spectrum of the pairs into the half spectrum, or back, with one line in each lane.
template <class T>
class ColumnMixer {
 public:
  ColumnMixer(int64_t length, bool to_half);

  int64_t footprint() const { return twiddles_.size() * sizeof(Complex<T>); }

  void run(Points<T>* points, const HalfSpectrumFactors& factors) const;

 private:
  int64_t pairs_;
  bool to_half_;
  std::vector<Complex<T>> twiddles_;
};

// The same for one contiguous line, each half of whose pairs must fill a vector.
template <class T>
class RowMixer {
 public:
  RowMixer(int64_t length, bool to_half);

  int64_t footprint() const { return twiddles_.size() * sizeof(Points<T>); }

  void run(const T* in, T* out, const HalfSpectrumFactors& factors,
           const RowResources<T>& resources) const;
  // For each row of a squad, `pitch` apart.
  void run(const T* in, T* out, const HalfSpectrumFactors& factors, Offsets pitch) const;

 private:
  template <class Mixer, class ForRanges>
  void mix(const T* in, T* out, const Mixer& mixer, const ForRanges& for_ranges) const;

  int64_t pairs_;
  bool to_half_;
  std::vector<Points<T>> twiddles_;
};

// One contiguous line, from one array to another. RowFft must take half of its length.
template <class T>
class RealRowFft {
 public:
  RealRowFft(int64_t length, bool to_half)
      : to_half_(to_half), complex_(length / 2, !to_half), mixer_(length, to_half) {}

  int64_t footprint() const { return complex_.footprint() + mixer_.footprint(); }
  double occupancy() const { return complex_.occupancy(); }
  int64_t work_size(bool in_place) const { return complex_.work_size(in_place || !to_half_); }

  // `scale` is for the real points of an inverse transform.
  void run(const T* in, T* out, const HalfSpectrumFactors& factors, T scale,
           const RowResources<T>& resources) const;

 private:
  bool to_half_;
  RowFft<T> complex_;
  RowMixer<T> mixer_;
};

// The same for a squad. SquadFft and RowMixer must take its length.
template <class T>
class RealPackedRowsFft {
 public:
  static bool takes(int64_t length) {
    return length % 2 == 0 && length / 4 >= kLanes<T> && PackedRowsFft<T>::takes(length / 2);
  }

  RealPackedRowsFft(int64_t length, bool to_half)
      : to_half_(to_half), complex_(length / 2, !to_half), mixer_(length, to_half) {}

  int64_t footprint() const { return complex_.footprint() + mixer_.footprint(); }
  double occupancy() const { return complex_.occupancy(); }
  int64_t work_size() const { return kPackedRows * row_size() + complex_.work_size(); }

  void run(PackedRows<T> packed, const HalfSpectrumFactors& factors, T scale,
           Points<T>* work) const;

 private:
  // Of the pairs' spectrum, in Points.
  int64_t row_size() const { return ceil_div(complex_.length(), kLanes<T>); }

  bool to_half_;
  PackedRowsFft<T> complex_;
  RowMixer<T> mixer_;
};

// Whether rows of that kind and length can be transformed in squads.
template <class T>
bool can_pack_rows(FftKind kind, int64_t length) {
  if constexpr (kPackedRows == 1) {
    return false;
  } else {
    return kind == FftKind::kComplex ? PackedRowsFft<T>::takes(length)
                                     : RealPackedRowsFft<T>::takes(length);
  }
}

}  // namespace jaxops::JAXOPS_ISA
