#pragma once

#include <functional>

#include "common/base/sizes.h"

namespace jaxops {

// Runs parallel loops on a borrowed thread pool.
class Threads {
 public:
  using Schedule = std::function<void(std::function<void()>)>;
  using Body = std::function<void(int worker, int64_t begin, int64_t end)>;

  Threads() = default;  // The default has no pool, and runs everything on the caller.
  Threads(int count, Schedule schedule) : count_(count), schedule_(std::move(schedule)) {}

  // Returns the same threads, with loops that keep subnormal numbers, which XLA's threads flush to
  // zero.
  Threads with_gradual_underflow() const;

  int count() const { return count_; }

  // Returns how many workers repay being woken for as much work as copying `bytes` in cache.
  int workers_for(int64_t bytes) const;

  // Whether an array of `bytes` stays in the workers' own caches. Prefetching past the end of a
  // range then gains little, and takes cache lines from the worker that has the next range.
  bool keep_in_cache(int64_t bytes) const;

  // Covers [0, count) with calls to `body`, and rethrows the first exception. The caller works too,
  // and waits only for chunks that are under way, so this cannot deadlock when called from a pool
  // thread.
  void for_ranges(int workers, int64_t count, const Body& body) const;

 private:
  void run_loop(int workers, int64_t count, const Body& body) const;

  int count_ = 1;
  Schedule schedule_;
  bool gradual_underflow_ = false;
};

}  // namespace jaxops
