#pragma once

#include "common/math/framing.h"

namespace jaxops {

// Describes an STFT or its inverse. If `to_spectra`, it computes the half spectra of a signal's
// windowed frames; otherwise it inverts such spectra and adds up the windowed frames. Signals are
// [signal, sample] and spectra [signal, bin, frame]. Neither direction is scaled.
struct Stft {
  const void *input, *windows;
  void* output;
  Framing framing;
  int64_t signals_per_window;
  bool to_spectra, double_precision;
  bool inverse;            // Sets only the sign of the exponent.
  double interior_weight;  // Multiplies the bins other than DC and Nyquist.

  int64_t bins() const { return framing.length / 2 + 1; }
};

// A GPU takes frames of up to kMaxGpuFrameBytes whose length has no prime factor above 13. Such
// frames fit every GPU's shared memory. Exported functions rely on the limit, so it may only grow.
constexpr int64_t kMaxGpuFrameBytes = 32 << 10, kMinFrameLength = 4;

}  // namespace jaxops
