#pragma once

#include <chrono>
#include <thread>

namespace jaxops {

// Waits for up to `microseconds` without sleeping, and returns whether `is_met` came true in time.
// It yields, in case the thread that it waits for needs this core.
template <class Condition>
bool spin_until(Condition&& is_met, int microseconds) {
  using Clock = std::chrono::steady_clock;
  if (is_met()) return true;
  const auto deadline = Clock::now() + std::chrono::microseconds(microseconds);
  while (!is_met()) {
    if (Clock::now() >= deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

}  // namespace jaxops
