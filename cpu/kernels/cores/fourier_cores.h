// The cores of Fourier passes. A core is the bare transform between a pass's load and its store. A
// complex transform uses one of the methods in method.h, and a real one is made of complex ones.
//
// With several lanes, a core runs a scalar algorithm on vectors. With one lane, it vectorises along
// the line instead, and can spread a long line over workers.
#pragma once

#include <memory>
#include <optional>

#include "cpu/kernels/cores/large_primes/chirp_fft.h"
#include "cpu/kernels/cores/large_primes/prime_factor_fft.h"
#include "cpu/kernels/cores/large_primes/rader_fft.h"
#include "cpu/kernels/cores/real/odd_real.h"
#include "cpu/kernels/cores/real/real_fft.h"
#include "cpu/kernels/lines/pass.h"

namespace jaxops::JAXOPS_ISA {

template <class T, int Lanes>
class ComplexCore {
 public:
  using V = LineVector<T, Lanes>;

  ComplexCore(int64_t length, bool inverse, double scale = 1);

  CoreNeeds needs() const;
  // Transforms `data` in place.
  void transform(V* data, const Workspace<T, Lanes>& work) const;

  template <class Buffer>
  void operator()(Buffer& buffer, const Workspace<T, Lanes>& work) const {
    transform(buffer.data, work);
  }

 private:
  int64_t length_;
  bool inverse_;
  T scale_;
  // Exactly one of these plans is set, depending on the Method.
  std::shared_ptr<const std::conditional_t<Lanes == 1, RowFft<T>, ColumnFft<T>>> stages_;
  std::shared_ptr<const RaderFft<T>> rader_;
  std::shared_ptr<const ChirpFft<T, Lanes == 1>> chirp_;
  // This plan is set if the chirp or Rader's method takes only a factor of the length.
  std::shared_ptr<const PrimeFactorFft<T>> factors_;
};

// Returns the size of a half spectrum, in vectors. That is up to two more than the real line's
// length, and a buffer's guard vectors leave room for them.
constexpr int64_t half_spectrum_size(int64_t length) { return 2 * (length / 2 + 1); }

// Transforms real lines to half spectra, or back. A half spectrum is the first length / 2 + 1
// complex points. Its ends are the first point (DC) and, if the length is even, the last (Nyquist);
// both are real.
template <class T, int Lanes>
class RealCore {
 public:
  using V = LineVector<T, Lanes>;

  // `scale` multiplies the real result of a transform from a half spectrum.
  RealCore(int64_t length, bool to_half, HalfSpectrumFactors factors = {}, double scale = 1);

  CoreNeeds needs() const;
  // Transforms `data` in place.
  void transform(V* data, const Workspace<T, Lanes>& work) const;

  template <class Buffer>
  void operator()(Buffer& buffer, const Workspace<T, Lanes>& work) const {
    transform(buffer.data, work);
    buffer.size = to_half_ ? half_spectrum_size(length_) : length_;
  }

 private:
  using Mixer = std::conditional_t<Lanes == 1, RowMixer<T>, ColumnMixer<T>>;

  void in_pairs(V* data, const Workspace<T, Lanes>& work) const;
  void in_parts(V* data, const Workspace<T, Lanes>& work) const;
  void as_complex(V* data, const Workspace<T, Lanes>& work) const;
  void weigh(V* spectrum, T extra_interior_weight = 1) const;

  int64_t length_;
  bool to_half_;
  HalfSpectrumFactors factors_;
  T scale_;
  // At most one of `mixer_` (for even lengths) and `parts_` (for odd ones) is set.
  std::shared_ptr<const Mixer> mixer_;
  std::shared_ptr<const OddRealParts<T>> parts_;
  std::optional<ComplexCore<T, Lanes>> complex_;
};

}  // namespace jaxops::JAXOPS_ISA
