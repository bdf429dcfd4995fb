// The cache policies, which say how a pass's loads and stores treat L2. An access is made only if
// its `wanted` argument is true; a load that is not wanted returns zero.
#pragma once

#include "cuda/device/global_memory.cuh"

namespace jaxops {

// The policy of an ordinary pass, which reads from DRAM and writes to DRAM.
struct Streaming {
  template <class T>
  __device__ __forceinline__ T real(bool wanted, const T* from) const {
    return wanted ? load_real(from) : T(0);
  }
  template <class T>
  __device__ __forceinline__ Complex<T> pair(bool wanted, const T* from) const {
    return wanted ? load_streaming(from) : Complex<T>{0, 0};
  }
  template <class T>
  __device__ __forceinline__ void store(bool wanted, T* to, T value) const {
    if (wanted) __stcg(to, value);
  }
  template <class T>
  __device__ __forceinline__ void store(bool wanted, T* to, Complex<T> value) const {
    if (wanted) store_streaming(to, value);
  }
};

#if __CUDA_ARCH__ >= 800

// Makes an access conditional with a PTX predicate. With an `if`, the compiler would branch around
// each access, and compute the cache policy again every time.
#define JAXOPS_IF(wanted, access) "{ .reg .pred p; setp.ne.b32 p, " wanted ", 0; @p " access "; }"

// The policy of the first of two chained passes. It marks its input as the first data to evict, so
// that its results stay in L2. It prefetches only to the end of a cache line, since what lies
// beyond may belong to a later stack of planes.
class IntoL2 : public Streaming {
 public:
  __device__ IntoL2() {
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(evict_first_));
  }

  __device__ __forceinline__ float real(bool wanted, const float* from) const {
    float value = 0;
    asm volatile(JAXOPS_IF("%1", "ld.global.L2::cache_hint.L2::128B.f32 %0, [%2], %3")
                 : "+f"(value)
                 : "r"(int{wanted}), "l"(from), "l"(evict_first_));
    return value;
  }
  __device__ __forceinline__ Complex<float> pair(bool wanted, const float* from) const {
    float re = 0, im = 0;
    asm volatile(JAXOPS_IF("%2", "ld.global.L2::cache_hint.L2::128B.v2.f32 {%0, %1}, [%3], %4")
                 : "+f"(re), "+f"(im)
                 : "r"(int{wanted}), "l"(from), "l"(evict_first_));
    return {re, im};
  }

 protected:
  uint64_t evict_first_;
};

// The policy of the second of two chained passes. It marks its output for early eviction too.
struct FromL2 : IntoL2 {
  __device__ __forceinline__ void store(bool wanted, float* to, float value) const {
    asm volatile(JAXOPS_IF("%0", "st.global.cg.L2::cache_hint.f32 [%1], %2, %3")
                 :
                 : "r"(int{wanted}), "l"(to), "f"(value), "l"(evict_first_));
  }
  __device__ __forceinline__ void store(bool wanted, float* to, Complex<float> value) const {
    asm volatile(JAXOPS_IF("%0", "st.global.cg.L2::cache_hint.v2.f32 [%1], {%2, %3}, %4")
                 :
                 : "r"(int{wanted}), "l"(to), "f"(value.re), "f"(value.im), "l"(evict_first_));
  }

  // Drops a cache line without writing it back, which leaves its bytes undefined.
  __device__ __forceinline__ static void discard(uint64_t address) {
    asm volatile("discard.global.L2 [%0], 128;" : : "l"(address) : "memory");
  }
};

#undef JAXOPS_IF

#else

// Turing has no eviction hints, so there both policies are the ordinary one.
struct IntoL2 : Streaming {};
struct FromL2 : Streaming {
  __device__ static void discard(uint64_t) {}
};

#endif

}  // namespace jaxops
