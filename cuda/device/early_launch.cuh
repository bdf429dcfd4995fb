// From Hopper on, a kernel can be launched while the one before it is still finishing, which CUDA
// calls programmatic dependent launch. It hides a microsecond or two, which matters for the short
// copies around cuFFT.
#pragma once

namespace jaxops {

// A kernel that is launched with Grid::launches_early calls this before it touches any buffer.
__device__ __forceinline__ void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" : : : "memory");
#endif
}

}  // namespace jaxops
