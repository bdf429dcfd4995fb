// ducc0's one-dimensional plans. ducc.cc alone compiles their implementation, which is slow.
#pragma once

#include <memory>

#include "common/base/lru_cache.h"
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

template <class T, int Lanes>
struct SlotType : ducc::simd_select<T, Lanes> {};
template <class T>
struct SlotType<T, 1> {
  using type = T;
};
template <class T, int Lanes>
using SlotOf = typename SlotType<T, Lanes>::type;

// ducc0 spreads a complex transform over threads only above this length.
constexpr int64_t kMinThreadedLength = 10'000;

// A plan takes either vectors that hold one point of several lines, or, if it is made for a
// `single_line`, the scalars of one line, along which it then vectorises.
template <class Plan>
std::shared_ptr<const Plan> cached_plan(int64_t length, bool single_line) {
  constexpr size_t kMaxPlans = 64;
  constexpr int64_t kMaxBytes = 64 << 20;
  static auto& cache = *new LruCache<std::pair<int64_t, bool>, const Plan>(kMaxPlans, kMaxBytes);
  return cache.get({length, single_line},
                   [&] { return std::make_shared<const Plan>(length, single_line); });
}

// While this lives, ducc0's parallel loops on the calling thread run on `threads`.
class LendThreads {
 public:
  explicit LendThreads(const Threads& threads);
  ~LendThreads();
  LendThreads(const LendThreads&) = delete;
  LendThreads& operator=(const LendThreads&) = delete;
};

}  // namespace jaxops::JAXOPS_ISA
