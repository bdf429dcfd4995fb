// ducc0's one-dimensional plans. ducc.cc alone compiles their implementation, which is slow.
#pragma once

#include "cpu/kernels/lines/pass.h"
#include "ducc0/fft/fft.h"
#include "ducc0/infra/simd.h"

namespace jaxops::JAXOPS_ISA {

namespace ducc = ::DUCC0_NAMESPACE;

template <class T>
struct DuccComplexPlan : ducc::detail_fft::pocketfft_c<T> {
  using ducc::detail_fft::pocketfft_c<T>::pocketfft_c;
};
template <class T>
struct DuccRealPlan : ducc::detail_fft::pocketfft_r<T> {
  using ducc::detail_fft::pocketfft_r<T>::pocketfft_r;
};

// ducc0's type for a vector of that many lanes.
template <class T, int Lanes>
struct DuccVector : ducc::simd_select<T, Lanes> {};
template <class T>
struct DuccVector<T, 1> {
  using type = T;
};

// While this lives, ducc0's parallel loops on the calling thread run on `threads`.
class LendThreads {
 public:
  explicit LendThreads(const Threads& threads);
  ~LendThreads();
  LendThreads(const LendThreads&) = delete;
  LendThreads& operator=(const LendThreads&) = delete;
};

// Calls execute(line, spare) with pointers to ducc0's `Element`, and returns where the result lies.
template <class Element, class V, class T, int Lanes, class Execute>
V* run_ducc(V* data, const Workspace<T, Lanes>& work, const Execute& execute) {
  const auto run = [&] {
    return reinterpret_cast<V*>(
        execute(reinterpret_cast<Element*>(data), reinterpret_cast<Element*>(work.data)));
  };
  if (Lanes > 1 || work.workers == 1) return run();
  const LendThreads lend(work.threads);
  return run();
}

}  // namespace jaxops::JAXOPS_ISA
