#pragma once

#include <cuda_runtime.h>

#include <functional>
#include <map>
#include <mutex>

#include "common/base/device.h"
#include "common/base/errors.h"
#include "common/base/sizes.h"

namespace jaxops {

// Where a call runs. Memory from `allocate` is XLA's, which may hand it to the next work on its
// compute stream as soon as the call returns.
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

inline int64_t max_shared_bytes() {
  return device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
}

inline Device describe_device() {
  return {true, max_shared_bytes(), device_attribute(cudaDevAttrL2CacheSize),
          device_attribute(cudaDevAttrMultiProcessorCount)};
}

// The current device's own T, made from `arguments` at its first use. Freeing another device's
// memory would wait for that device, which may in turn be waiting for this one in a collective.
template <class T, class... Arguments>
T& per_device(const Arguments&... arguments) {
  static std::mutex mutex;
  // Never destroyed: at exit, the driver may be gone first.
  static auto& values = *new std::map<int, T>;
  const std::lock_guard lock(mutex);
  return values.try_emplace(current_device(), arguments...).first->second;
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
                               static_cast<int>(max_shared_bytes())),
          "raising the shared-memory limit");
  }
  void* arguments[] = {const_cast<Params*>(&params)};
  check(cudaLaunchKernel(function, dim3(static_cast<unsigned>(grid.blocks)), dim3(grid.threads),
                         arguments, grid.shared_bytes, stream.handle),
        "a kernel launch");
}

}  // namespace jaxops
