#pragma once

#include "common/math/framing.h"

namespace jaxops {

// The half spectra of a signal's windowed frames, or the sum of the windowed frames of such
// spectra. Signals are [signal, sample] and spectra [signal, bin, frame]. Neither way is scaled.
struct Stft {
  const void *input, *windows;
  void* output;
  Framing framing;
  int64_t signals_per_window;
  bool to_spectra, double_precision;
  bool inverse;            // The sign of the exponent alone.
  double interior_weight;  // On the bins other than DC and Nyquist.

  int64_t bins() const { return framing.length / 2 + 1; }
};

// A GPU takes frames of up to this size whose primes are at most 13. They fit every GPU's shared
// memory, which an exported function relies on, so the limit may only grow.
constexpr int64_t kMaxGpuFrameBytes = 32 << 10, kMinFrameLength = 4;

}  // namespace jaxops
