#include "common/base/coverage.h"

#include <atomic>
#include <mutex>
#include <set>

namespace jaxops {
namespace {

std::atomic<bool> recording{false};
std::mutex mutex;
std::set<std::string> taken;

}  // namespace

void cover(const char* name) {
  if (!is_recording_coverage()) return;
  const std::lock_guard lock(mutex);
  taken.insert(name);
}

bool is_recording_coverage() { return recording.load(std::memory_order_relaxed); }

void start_coverage() {
  const std::lock_guard lock(mutex);
  taken.clear();
  recording = true;
}

std::vector<std::string> stop_coverage() {
  const std::lock_guard lock(mutex);
  recording = false;
  return {taken.begin(), taken.end()};
}

}  // namespace jaxops
