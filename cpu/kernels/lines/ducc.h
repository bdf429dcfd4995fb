// ducc0's one-dimensional plans. ducc.cc alone compiles their implementation, which is slow.
#pragma once

#include "cpu/runtime/threads.h"
#include "ducc0/fft/fft.h"
#include "ducc0/infra/simd.h"

namespace jaxops::JAXOPS_ISA {

namespace ducc = ::DUCC0_NAMESPACE;

template <class T>
using ComplexPlan = ducc::detail_fft::pocketfft_c<T>;
template <class T>
using RealPlan = ducc::detail_fft::pocketfft_r<T>;

template <class T>
constexpr int kLanes = ducc::native_simd<T>::size();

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

}  // namespace jaxops::JAXOPS_ISA
