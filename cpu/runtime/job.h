// One parallel loop. Each worker claims pieces of its own contiguous share, and then of the
// others'. Workers start far apart because two that touch the same new huge page both have to clear
// it.
#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <vector>

#include "cpu/runtime/threads.h"

namespace jaxops {

class Job {
 public:
  Job(int workers, int64_t count, const Threads::Body& body);

  void work(int worker) noexcept;
  bool is_finished() const { return unfinished_ == 0; }
  // Rethrows the first exception of any worker.
  void wait();

 private:
  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };

  std::vector<Share> shares_;
  const int64_t piece_;
  const Threads::Body& body_;  // A worker that starts late finds no piece, and never touches this.
  alignas(64) std::atomic<int64_t> unfinished_;
  std::mutex mutex_;
  std::condition_variable finished_;
  std::exception_ptr failure_;
};

}  // namespace jaxops
