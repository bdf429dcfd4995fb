// XLA makes a CallState for each custom call when it makes or loads an executable, and initialises
// the call before each run. The first initialisation on each GPU makes a plan, and executions only
// run that plan.
#pragma once

#include <map>
#include <mutex>

#include "cuda/runtime/replay.h"
#include "ffi/handler.h"

namespace jaxops {

class CallState {
 public:
  static inline ffi::TypeId id;  // XLA sets this when the type is registered.

  struct OnDevice {
    OnDevice(Plan made, int64_t bytes, cudaStream_t stream)
        : plan(std::move(made), bytes), default_stream(stream) {}

    ReplayedPlan plan;
    // The stream on which XLA initialises every call, whichever stream the call then runs on.
    cudaStream_t default_stream;
  };

  // Returns the state for the current device, or null before the call is first initialised there.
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

// Plans a problem for the current device.
Plan make_plan(const Problem& problem);

Handler bind_instantiate(const Target& target);
Handler bind_initialize(const Target& target);

}  // namespace jaxops
