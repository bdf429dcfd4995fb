// The twiddles of a short single-precision line, in constant memory. They stay cached when a block
// waits for another, which empties L1, but are slow unless a warp's threads read the same few.
#pragma once

#include "common/math/turns.h"

namespace jaxops {

// Up to this length a line has two stages, of which only the first has twiddles.
inline constexpr int kMaxConstantTwiddleLength = 256;

template <int Length>
struct ConstantTwiddles {
  static constexpr int kRadix = 16;
  static_assert(Length <= kMaxConstantTwiddleLength);

  Complex<float> first_stage[Length / kRadix][kRadix] = {};
  Complex<float> half[Length / 2 + 1] = {};  // As FftTables::half_twiddles.

  constexpr ConstantTwiddles() {
    for (int offset = 0; offset < Length / kRadix; ++offset) {
      for (int i = 0; i < kRadix; ++i)
        first_stage[offset][i] = unit_root<float>(offset * i, Length);
    }
    for (int k = 0; k <= Length / 2; ++k) half[k] = unit_root<float>(k, 2 * Length);
  }
};

template <int Length>
static __constant__ ConstantTwiddles<Length> kConstantTwiddles{};

}  // namespace jaxops
