// Shuffles whose pattern is known only at run time.
//
// merge(result, table, indices) sets unit i of `result`, which must be zero there, to unit
// indices[i] of `table`, and leaves those whose index is negative.
#pragma once

#include "cpu/kernels/simd/simd.h"

namespace jaxops::JAXOPS_ISA {

// The look-up of single bytes, within one subvector.
struct ByteLookup {
  using Unit = int8_t;
  using Units = Vector<Unit, kSubvectorBytes>;
#if defined(__SSSE3__)
  static constexpr bool kExists = true;
  JAXOPS_INLINE static Units merge(Units result, Units table, Units indices) {
    return result | (Units)_mm_shuffle_epi8((__m128i)table, (__m128i)indices);
  }
#elif defined(__aarch64__)
  static constexpr bool kExists = true;
  JAXOPS_INLINE static Units merge(Units result, Units table, Units indices) {
    return result | (Units)vqtbl1q_u8((uint8x16_t)table, (uint8x16_t)indices);
  }
#else
  static constexpr bool kExists = false;
#endif
};

// The look-up of four-byte words, across a whole vector.
struct WordLookup {
  using Unit = int32_t;
  using Units = Vector<Unit>;
#if defined(__AVX512BW__)
  static constexpr bool kExists = true;
  JAXOPS_INLINE static Units merge(Units result, Units table, Units indices) {
    return (Units)_mm512_mask_permutexvar_epi32(
        (__m512i)result, _mm512_movepi32_mask((__m512i)~indices), (__m512i)indices, (__m512i)table);
  }
#elif defined(__AVX2__)
  static constexpr bool kExists = true;
  JAXOPS_INLINE static Units merge(Units result, Units table, Units indices) {
    const auto found = (Units)_mm256_permutevar8x32_epi32((__m256i)table, (__m256i)indices);
    return result | (found & (indices >= 0));
  }
#else
  static constexpr bool kExists = false;
#endif
};

}  // namespace jaxops::JAXOPS_ISA
