// Writes a fused program as CUDA source, which builds on cuda/device/fused_line.cuh. Writing it
// needs no GPU.
#pragma once

#include <string>

#include "common/fusion/gpu_tile.h"

namespace jaxops {

// A fused kernel takes a pointer for each array, except for results that reuse an operand's memory.
// Then, for each transform, it takes the twiddles of the stages and those of the half spectrum.
struct GpuKernel {
  std::string name;  // The name of the source's __global__ function; see gpu_name.h.
  std::string source;
  GpuBlock block;
};

// Returns the program's kernel, or nothing if choose_block finds no block for it.
std::optional<GpuKernel> write_gpu_kernel(const Program& program, int64_t max_shared_bytes);

}  // namespace jaxops
