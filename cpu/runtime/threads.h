#pragma once

#include <functional>

#include "common/base/sizes.h"

namespace jaxops {

// For `workers_for`: a Fourier transform takes about as long as this many copies of its data.
constexpr int64_t kCopiesPerTransform = 4;

// Parallel loops on a borrowed thread pool.
class Threads {
 public:
  using Schedule = std::function<void(std::function<void()>)>;
  using Body = std::function<void(int worker, int64_t begin, int64_t end)>;

  Threads() = default;  // Runs everything on the caller.
  Threads(int count, Schedule schedule) : count_(count), schedule_(std::move(schedule)) {}

  // How many workers repay being woken for as much work as copying `bytes` in cache.
  int workers_for(int64_t bytes) const;

  // Covers [0, count) with calls to `body`, and rethrows the first exception. The caller works too
  // and waits only for pieces under way, so this cannot deadlock when called from a pool thread.
  void for_ranges(int workers, int64_t count, const Body& body) const;

 private:
  int count_ = 1;
  Schedule schedule_;
};

}  // namespace jaxops
