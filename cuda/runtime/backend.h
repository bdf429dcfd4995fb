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

  // For the current device; null before its first initialisation.
  ReplayedPlan* plan() {
    const std::lock_guard lock(mutex_);
    const auto found = plans_.find(current_device());
    return found == plans_.end() ? nullptr : &found->second;
  }

  void keep(Plan plan, int64_t bytes) {
    const std::lock_guard lock(mutex_);
    plans_.try_emplace(current_device(), std::move(plan), bytes);
  }

 private:
  std::mutex mutex_;
  std::map<int, ReplayedPlan> plans_;
};

// For the current device.
Plan make_plan(const Problem& problem);

Handler bind_instantiate(const Target& target);
Handler bind_initialize(const Target& target);

}  // namespace jaxops
