#pragma once

#include "cpu/kernels/simd/simd.h"

namespace jaxops::JAXOPS_ISA {

#ifdef __AVX512F__
// Loads a vector of scattered points that lie within a few vectors of each other, as the components
// of a field do. It loads all those vectors, and picks the points from them.
class NearPoints {
 public:
  // offset(i) gives the byte at which the vector's i-th word of four bytes lies.
  template <class Offset>
  JAXOPS_INLINE explicit NearPoints(Offset offset) {
    int64_t last = first_ = offset(0);
    for (int i = 1; i < kWords; ++i)
      first_ = smaller(first_, offset(i)), last = larger(last, offset(i));
    count_ = (last - first_) / kVectorBytes + 1;
    if (!are_near()) return;
    int32_t words[kWords];
    for (int i = 0; i < kWords; ++i) words[i] = (offset(i) - first_) / 4;
    words_ = load<__m512i>(words);
    for (int i = 0; i < count_; ++i)
      lanes_[i] = _mm512_cmpeq_epi32_mask(_mm512_srli_epi32(words_, 4), _mm512_set1_epi32(i));
    within_array_ = (2u << (last - first_) / 4 % kWords) - 1;
  }

  bool are_near() const { return count_ <= kMaxVectors; }

  template <class V>
  JAXOPS_INLINE V at(const char* address) const {
    address += first_;
    const char* const last = address + (count_ - 1) * kVectorBytes;
    __m512i result =
        _mm512_permutexvar_epi32(words_, _mm512_maskz_loadu_epi32(within_array_, last));
    for (int i = 0; i + 1 < count_; ++i) {
      result = _mm512_mask_permutexvar_epi32(result, lanes_[i], words_,
                                             load<__m512i>(address + i * kVectorBytes));
    }
    return (V)result;
  }

 private:
  static constexpr int kWords = 16, kMaxVectors = 9;

  int64_t first_, count_;
  __m512i words_;
  __mmask16 lanes_[kMaxVectors], within_array_;
};
#else
// Narrower instruction sets have no cheap shuffle by run-time indices.
struct NearPoints {
  template <class Offset>
  explicit NearPoints(Offset) {}
  bool are_near() const { return false; }
  template <class V>
  V at(const char*) const {
    return V{};
  }
};
#endif

}  // namespace jaxops::JAXOPS_ISA
