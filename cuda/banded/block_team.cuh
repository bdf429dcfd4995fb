#pragma once

#include "cuda/tuning.h"

namespace jaxops {

// A whole block as the team of threads that common/banded/numbers.h describes, with a warp for each
// row.
struct BlockTeam {
  static constexpr bool kHoldsRegisters = false, kGuardsRange = true;

  template <class Body>
  __device__ __forceinline__ static void all(int count, Body&& body) {
#pragma unroll 4
    for (int i = 0; i < count; ++i) body(i);
  }
  template <class Body>
  __device__ __forceinline__ static void from(int first, int step, int count, Body&& body) {
#pragma unroll 1
    for (int i = first; i < count; i += step) body(i);
  }
  template <class Body>
  __device__ __forceinline__ static void each(int count, Body&& body) {
    from(threadIdx.x, blockDim.x, count, body);
  }
  template <class Body>
  __device__ __forceinline__ static void rows(int count, Body&& body) {
    from(threadIdx.x / kWarp, blockDim.x / kWarp, count, body);
  }
  template <class Body>
  __device__ __forceinline__ static void columns(int count, Body&& body) {
    from(threadIdx.x % kWarp, kWarp, count, body);
  }
  __device__ __forceinline__ static void sync() { __syncthreads(); }
};

}  // namespace jaxops
