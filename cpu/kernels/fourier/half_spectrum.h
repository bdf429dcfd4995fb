// Steps on the half spectrum of a real line: its first length / 2 + 1 complex points. The first
// point (DC) and, if the length is even, the last (Nyquist) are its ends, which are real.
#pragma once

#include "common/fourier/plan.h"
#include "cpu/kernels/lines/bundle.h"

namespace jaxops::JAXOPS_ISA {

// In vectors.
constexpr int64_t half_spectrum_size(int64_t length) { return 2 * (length / 2 + 1); }

// Multiplies a whole half spectrum by its weights. Conjugating it as well costs nothing more, and
// has the effect of flipping the sign of the transform's exponent.
struct WeighHalfSpectrum {
  int64_t length;
  Weights weights;
  bool conjugate = false;

  template <class Buffer>
  void operator()(Buffer& buffer) const {
    if (weights.ends == 1 && weights.interior == 1 && !conjugate) return;
    using T = typename Buffer::Real;
    const T ends = weights.ends, real = weights.interior, imaginary = conjugate ? -real : real;
    auto* const data = buffer.data;
    data[0] *= ends;
    for (int64_t k = 1, end = (length + 1) / 2; k < end; ++k) {
      data[2 * k] *= real;
      data[2 * k + 1] *= imaginary;
    }
    if (length % 2 == 0) data[length] *= ends;
  }
};

// A complex core, unlike a real one, neither ignores DC's imaginary part nor makes it exactly zero.
struct MakeDcReal {
  template <class Buffer>
  void operator()(Buffer& buffer) const {
    buffer.data[1] = typename Buffer::V{};
  }
};

}  // namespace jaxops::JAXOPS_ISA
