// XLA makes a CallState for each custom call when it makes or loads an executable, and initialises
// the call before each run. The first initialisation on a GPU plans; executions only replay that.
#pragma once

#include <map>
#include <mutex>

#include "cuda/runtime/replay.h"
#include "ffi/handler.h"

namespace jaxops {

class CallState {
 public:
  static inline ffi::TypeId id;  // XLA sets it.

  struct OnDevice {
    OnDevice(Plan made, int64_t bytes, cudaStream_t stream)
        : plan(std::move(made), bytes), default_stream(stream) {}

    ReplayedPlan plan;
    cudaStream_t default_stream;  // XLA initialises every call on it, wherever the call then runs.
  };

  // For the current device; null before its first initialisation.
  OnDevice* find() {
    const std::lock_guard lock(mutex_);
    const auto found = devices_.find(current_device());
    return found == devices_.end() ? nullptr : &found->second;
  }

  void keep(Plan plan, int64_t bytes, cudaStream_t default_stream) {
    const std::lock_guard lock(mutex_);
    devices_.try_emplace(current_device(), std::move(plan), bytes, default_stream);
  }

 private:
  std::mutex mutex_;
  std::map<int, OnDevice> devices_;
};

// For the current device.
Plan make_plan(const Problem& problem);

Handler bind_instantiate(const Target& target);
Handler bind_initialize(const Target& target);

}  // namespace jaxops
