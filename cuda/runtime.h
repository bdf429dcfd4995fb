#pragma once

#include <cuda_runtime.h>

#include <functional>

#include "common/errors.h"
#include "common/sizes.h"

namespace jaxops {

// Where a call runs. Memory from `allocate` is XLA's, and lasts for the work enqueued in the call.
struct Stream {
  cudaStream_t handle;
  std::function<void*(int64_t bytes)> allocate;
};

inline void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the next, unrelated launch would report it again.
  const std::string message = concat(action, " failed: ", cudaGetErrorString(status));
  if (status == cudaErrorMemoryAllocation) throw OutOfMemory(message);
  throw std::runtime_error(message);
}

inline int current_device() {
  int device;
  check(cudaGetDevice(&device), "cudaGetDevice");
  return device;
}

inline int device_attribute(cudaDeviceAttr attribute) {
  int value;
  check(cudaDeviceGetAttribute(&value, attribute, current_device()), "cudaDeviceGetAttribute");
  return value;
}

inline void require_aligned(const void* pointer) {
  require(reinterpret_cast<uintptr_t>(pointer) % 16 == 0,
          "buffers must be aligned to 16 bytes, got address ", pointer);
}

struct Grid {
  int64_t blocks;
  int threads;
  int64_t shared_bytes = 0;
};

template <class Params>
void launch(void (*kernel)(Params), const Grid& grid, const Stream& stream, const Params& params) {
  constexpr int64_t kDefaultSharedBytes = 48 << 10;
  require(grid.blocks <= INT32_MAX, "the array must fit a CUDA grid, got ", grid.blocks, " blocks");
  const void* function = reinterpret_cast<const void*>(kernel);
  if (grid.shared_bytes > kDefaultSharedBytes) {
    // Always the same limit, so that concurrent launches cannot lower each other's.
    check(cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin)),
          "raising the shared-memory limit");
  }
  void* arguments[] = {const_cast<Params*>(&params)};
  check(cudaLaunchKernel(function, dim3(static_cast<unsigned>(grid.blocks)), dim3(grid.threads),
                         arguments, grid.shared_bytes, stream.handle),
        "a kernel launch");
}

}  // namespace jaxops
