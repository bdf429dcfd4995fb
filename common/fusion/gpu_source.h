// Writes a program as CUDA source, on cuda/device/fused_line.cuh. It needs no GPU.
#pragma once

#include <string>

#include "common/fusion/gpu_tile.h"

namespace jaxops {

// The kernel is called jaxops_fused. It takes a pointer for each array that is no operand's own
// memory, and then for each transform its twiddles and those of its half spectrum.
struct GpuKernel {
  std::string source;
  GpuTile tile;
};

// None if it has no tile.
std::optional<GpuKernel> write_gpu_kernel(const Program& program, int64_t max_shared_bytes);

}  // namespace jaxops
