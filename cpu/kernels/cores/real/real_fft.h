// Real transforms of even length, at half the cost of complex ones. Each pair of neighbouring real
// points is taken as one complex point. A mixer then combines points k and n - k of the pairs'
// spectrum into those of the real line's half spectrum.
#pragma once

#include "common/fourier/plan.h"
#include "cpu/kernels/cores/mixed_radix/packed_rows_fft.h"
#include "cpu/kernels/cores/mixed_radix/row_fft.h"

namespace jaxops::JAXOPS_ISA {

// The factors and conjugation that are applied to a half spectrum after it is made, or before it is
// used. Conjugating it has the effect of flipping the sign of the transform's exponent.
struct HalfSpectrumFactors {
  Weights weights = {};
  bool conjugate = false;
};

// Returns the factors for a real transform with the requested sign of the exponent. The real cores
// have one fixed sign for each direction, and conjugation gives the other.
inline HalfSpectrumFactors half_spectrum_factors(FftKind kind, bool inverse, Weights weights) {
  return {weights, kind == FftKind::kRealToHalf ? inverse : !inverse};
}

// The spectrum of the pairs is halved as it is made, so that no intermediate sum overflows unless
// the result does.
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

// Turns the spectrum of the pairs into the half spectrum, or back, for one contiguous line. Half of
// the line's pairs must fill a vector.
template <class T>
class RowMixer {
 public:
  RowMixer(int64_t length, bool to_half);

  int64_t footprint() const { return twiddles_.size() * sizeof(Points<T>); }

  void run(const T* in, T* out, const HalfSpectrumFactors& factors,
           const RowResources<T>& resources) const;
  // Mixes each of a group of packed rows, which lie `pitch` apart.
  void run(const T* in, T* out, const HalfSpectrumFactors& factors, Offsets pitch) const;

 private:
  template <class Mixer, class ForRanges>
  void mix(const T* in, T* out, const Mixer& mixer, const ForRanges& for_ranges) const;

  int64_t pairs_;
  bool to_half_;
  std::vector<Points<T>> twiddles_;
};

// The real transform of one contiguous line, from one array to another. RowFft::takes must accept
// half of its length.
template <class T>
class RealRowFft {
 public:
  RealRowFft(int64_t length, bool to_half)
      : to_half_(to_half), complex_(length / 2, !to_half), mixer_(length, to_half) {}

  int64_t footprint() const { return complex_.footprint() + mixer_.footprint(); }
  double occupancy() const { return complex_.occupancy(); }
  int64_t work_size(bool in_place) const { return complex_.work_size(in_place || !to_half_); }

  // `scale` multiplies the real result of a transform from a half spectrum.
  void run(const T* in, T* out, const HalfSpectrumFactors& factors, T scale,
           const RowResources<T>& resources) const;

 private:
  bool to_half_;
  RowFft<T> complex_;
  RowMixer<T> mixer_;
};

// The real transform of packed rows (see points.h), at a length that takes() accepts.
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
  // Returns the size of one row of the pairs' spectrum, in Points.
  int64_t row_size() const { return ceil_div(complex_.length(), kLanes<T>); }

  bool to_half_;
  PackedRowsFft<T> complex_;
  RowMixer<T> mixer_;
};

// Whether lines of this kind and length can be transformed as packed rows.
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
