#pragma once

#include "common/base/sizes.h"

namespace jaxops {

// The values are stored in exported functions; never renumber them.
enum class FftKind {
  kComplex = 0,  // A real input is promoted, and a real output keeps the real part.
  kRealToHalf = 1,
  kHalfToReal = 2,
  kRealToReal = 3,  // Cosine and sine transforms, which share the planning of passes.
};

// A transform with its input cropped or zero-padded to `lengths`, and its result cropped or
// zero-padded to `out_shape`. The last of `axes` is the one with the half spectrum.
struct Fft {
  const void* input;
  void* output;
  Shape in_shape, out_shape, axes, lengths;
  FftKind kind;
  bool real_input, real_output, double_precision;
  bool inverse;  // The sign of the exponent alone; `scale` has the normalisation.
  double scale;
  double interior_weight;  // Multiplies the bins of the half spectrum other than DC and Nyquist.
  // XLA has the CPU flush subnormal numbers to zero, which is faster but spoils results near them.
  bool keeps_subnormals = false;

  int64_t real_size() const { return double_precision ? 8 : 4; }
  int64_t input_bytes() const { return product(in_shape) * real_size() * (real_input ? 1 : 2); }
  int64_t output_bytes() const { return product(out_shape) * real_size() * (real_output ? 1 : 2); }

  // The number of independent slices in front of the first transformed axis, and some of them.
  int64_t leading_batch() const;
  Fft slice(Range slices) const;
};

}  // namespace jaxops
