// Writes a program as CUDA source, on cuda/device/fused_line.cuh. It needs no GPU.
#pragma once

#include <string>

#include "common/fusion/gpu_tile.h"

namespace jaxops {

// A fused kernel takes a pointer for each array, except for results that reuse an operand's memory.
// Then, for each transform, it takes the twiddles of the stages and those of the half spectrum.
struct GpuKernel {
  std::string name;  // The name of the source's __global__ function; see gpu_name.h.
  std::string source;
  GpuTile tile;
};

// None if it has no tile.
std::optional<GpuKernel> write_gpu_kernel(const Program& program, int64_t max_shared_bytes);

}  // namespace jaxops
