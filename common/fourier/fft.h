#pragma once

#include "common/base/sizes.h"

namespace jaxops {

// The kinds of transform. Their numbers are stored in exported functions; never renumber them.
enum class FftKind {
  kComplex = 0,  // A real input is promoted to complex, and a real output keeps the real part.
  kRealToHalf = 1,
  kHalfToReal = 2,
  kRealToReal = 3,  // Cosine and sine transforms, which use the same planner.
};

// Describes a Fourier transform whose input is cropped or zero-padded to `lengths`, and whose
// result is cropped or zero-padded to `out_shape`. In a real transform, the last of `axes` has the
// half spectrum.
struct Fft {
  const void* input;
  void* output;
  Shape in_shape, out_shape, axes, lengths;
  FftKind kind;
  bool real_input, real_output, double_precision;
  bool inverse;  // Sets only the sign of the exponent; `scale` holds the normalisation.
  double scale;
  double interior_weight;  // Multiplies the bins of the half spectrum other than DC and Nyquist.
  // Whether the CPU keeps subnormal numbers. XLA's threads flush them to zero, which is faster but
  // spoils results of about that size.
  bool keeps_subnormals = false;

  int64_t real_size() const { return double_precision ? 8 : 4; }
  int64_t input_bytes() const { return product(in_shape) * real_size() * (real_input ? 1 : 2); }
  int64_t output_bytes() const { return product(out_shape) * real_size() * (real_output ? 1 : 2); }

  // leading_batch() is the number of independent slices along the axes in front of the first
  // transformed one. slice() returns the same transform for a range of those slices.
  int64_t leading_batch() const;
  Fft slice(Range slices) const;
};

}  // namespace jaxops
