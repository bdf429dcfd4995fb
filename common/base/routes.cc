#include "common/base/routes.h"

#include <atomic>
#include <mutex>
#include <set>

namespace jaxops {
namespace {

std::atomic<bool> recording{false};
std::mutex mutex;
std::set<std::string> taken;

}  // namespace

void take_route(const char* name) {
  if (!recording_routes()) return;
  const std::lock_guard lock(mutex);
  taken.insert(name);
}

bool recording_routes() { return recording.load(std::memory_order_relaxed); }

void start_recording_routes() {
  const std::lock_guard lock(mutex);
  taken.clear();
  recording = true;
}

std::vector<std::string> stop_recording_routes() {
  const std::lock_guard lock(mutex);
  recording = false;
  return {taken.begin(), taken.end()};
}

}  // namespace jaxops
