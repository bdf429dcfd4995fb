// Chooses the method for a complex transform. The choice depends on the largest prime factors of
// the length, and on whether the vectors run along one line (a row) or hold one line in each lane
// (columns).
//
//                                            row            columns
//   all primes up to kMaxStagePrime          stages (*)     stages
//   a larger prime p, if p - 1 is smooth     chirp          Rader's
//   a larger prime, with a small cofactor    chirp          chirp
//   a larger prime, with a large cofactor    chirp          ducc0
//
// (*) or chirp, if the length makes no matrix whose sides fill a vector.
#pragma once

#include "cpu/kernels/cores/large_primes/rader_fft.h"
#include "cpu/kernels/cores/mixed_radix/row_fft.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {

enum class Method { kStages, kRader, kChirp, kDucc };

template <class T>
Method method_for_row(int64_t length) {
  return RowFft<T>::takes(length) ? Method::kStages : Method::kChirp;
}

inline Method method_for_columns(int64_t length) {
  const int64_t large = part_without_stages(length);
  if (large == 1) return Method::kStages;
  if (large == length && suits_rader(length)) return Method::kRader;
  return length / large >= cpu_tuning::kMinDuccCofactor ? Method::kDucc : Method::kChirp;
}

}  // namespace jaxops::JAXOPS_ISA
