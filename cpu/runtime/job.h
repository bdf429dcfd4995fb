// One parallel loop. Each worker has a contiguous share, which it takes from the front. Then it
// helps with the others' shares, which it takes from the back:
//
//   | 0 0 0 0 0 0 0 0 | 1 1 1 1 1 1 0 0 |     worker 0 helped worker 1
//
// So workers stay far apart. They do not take what another has just prefetched, do not both clear a
// new huge page, and get much the same part of each loop, which is then still in their own cache.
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
  struct alignas(8) Pieces {
    int32_t begin, end;
  };
  struct alignas(64) Share {
    std::atomic<Pieces> left;
    // Takes some of what is left, and nothing only if nothing is.
    Pieces claim(bool is_owner);
  };

  std::vector<Share> shares_;
  const int64_t count_, pieces_;
  const Threads::Body& body_;  // A worker that starts late finds no piece, and never touches this.
  alignas(64) std::atomic<int64_t> unfinished_;
  std::mutex mutex_;
  std::condition_variable finished_;
  std::exception_ptr failure_;
};

}  // namespace jaxops
