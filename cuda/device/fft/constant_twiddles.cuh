// The twiddles of short single-precision lines, in constant memory.
//
// Twiddles normally come from a table in global memory, by way of L1. In the kernel for chained
// passes, a block that waits for another one invalidates L1, so it would fetch the table again.
// Constant memory has a cache of its own that stays warm. That cache serves a warp one address at a
// time, though, so it suits only columns, where the threads of a warp want the same few twiddles.
#pragma once

#include "common/math/radices.h"
#include "common/math/turns.h"

namespace jaxops {

// Only the first stage's twiddles are kept here. The last stage of a transform has none, so that is
// enough for transforms of up to two stages.
JAXOPS_HOST_DEVICE constexpr bool fits_constant_twiddles(int length) {
  return choose_radices(length).count <= 2;
}

template <int Length>
struct ConstantTwiddles {
  static constexpr int kRadix = choose_radices(Length).first();
  static_assert(fits_constant_twiddles(Length));

  Complex<float> first_stage[Length / kRadix][kRadix] = {};
  Complex<float> half[Length / 2 + 1] = {};  // The same values as FftTables::half_twiddles.

  JAXOPS_HOST_DEVICE constexpr ConstantTwiddles() {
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
