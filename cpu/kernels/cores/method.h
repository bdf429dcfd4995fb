// Chooses the method for a complex transform. The choice depends on the largest prime factors of
// the length, and on whether the vectors run along one line (a row) or hold one line in each lane
// (columns).
//
//                                            row            columns
//   all primes up to kMaxStagePrime          stages (*)     stages
//   a larger prime p, if p - 1 is smooth     chirp          Rader's (**)
//   any other larger prime                   chirp          chirp (**)
//
// (*) or chirp, if the length makes no matrix whose sides fill a vector.
// (**) on the part of the length that has no stages, by way of prime_factor_fft.h.
#pragma once

#include "common/math/radices.h"
#include "cpu/kernels/cores/large_primes/rader_fft.h"
#include "cpu/kernels/cores/mixed_radix/row_fft.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {

enum class Method { kStages, kRader, kChirp };

template <class T>
Method method_for_row(int64_t length) {
  return RowFft<T>::takes(length) ? Method::kStages : Method::kChirp;
}

inline Method method_for_columns(int64_t length) {
  const int64_t large = part_without_stages(length);
  return large == 1 ? Method::kStages : suits_rader(large) ? Method::kRader : Method::kChirp;
}

// Returns how many transforms by stages take as long as one by that method.
inline int64_t transforms_per(Method method) {
  return method == Method::kChirp   ? cpu_tuning::kTransformsPerChirp
         : method == Method::kRader ? cpu_tuning::kTransformsPerRader
                                    : 1;
}

// Whether a single line without row stages is long and awkward enough to repay a chirp.
inline bool suits_single_chirp(int64_t length) {
  return length >= cpu_tuning::kMinSingleChirpLength && !has_radices(length);
}

}  // namespace jaxops::JAXOPS_ISA
