// The few things that jaxops asks of the CUDA runtime.
#pragma once

#include <cuda_runtime.h>

#include <future>
#include <map>
#include <memory>
#include <mutex>

#include "common/base/errors.h"

namespace jaxops {

inline void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // This clears the error, which an unrelated launch would report again.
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

// Every GPU gives a block this much shared memory without being asked. All plans can fit in it.
constexpr int kDefaultSharedBytes = 48 << 10;

// Returns the most shared memory that a block may use on the current device. The environment
// variable JAXOPS_SHARED_KIB lowers it, so that a large GPU can run the plans of a smaller one.
int max_shared_bytes();

inline int multiprocessors() { return device_attribute(cudaDevAttrMultiProcessorCount); }

inline bool is_capturing(cudaStream_t stream) {
  cudaStreamCaptureStatus status;
  check(cudaStreamIsCapturing(stream, &status), "cudaStreamIsCapturing");
  return status != cudaStreamCaptureStatusNone;
}

// Returns a new stream that does not synchronise with any other.
inline std::shared_ptr<CUstream_st> private_stream() {
  cudaStream_t stream;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreate");
  return {stream, cudaStreamDestroy};
}

// Runs `body` with that device current, for callers that XLA has not given one. It takes a thread
// of its own, because restoring the caller's device could start a context on a GPU that is not
// ours.
template <class Body>
auto on_device(int device, Body&& body) {
  return std::async(std::launch::async,
                    [&] {
                      check(cudaSetDevice(device), "cudaSetDevice");
                      return body();
                    })
      .get();
}

// Calls on_device from a destructor. If that fails, as it does when the process ends, the resource
// is not released.
template <class Body>
void release_on_device(int device, Body&& body) noexcept {
  try {
    on_device(device, body);
  } catch (const std::exception&) {
  }
}

// Returns the current device's own T, which is made from `arguments` at its first use.
template <class T, class... Arguments>
T& per_device(const Arguments&... arguments) {
  static std::mutex mutex;
  // The values are never destroyed, because at exit the driver may be gone before them.
  static auto& values = *new std::map<int, T>;
  const std::lock_guard lock(mutex);
  return values.try_emplace(current_device(), arguments...).first->second;
}

}  // namespace jaxops
