#include "cpu/runtime/threads.h"

#include <atomic>
#include <cfenv>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "cpu/tuning.h"

namespace jaxops {
namespace {

// While this lives, the thread has the default floating-point environment, which flushes nothing.
class GradualUnderflow {
 public:
  GradualUnderflow() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~GradualUnderflow() { std::fesetenv(&saved_); }
  GradualUnderflow(const GradualUnderflow&) = delete;
  GradualUnderflow& operator=(const GradualUnderflow&) = delete;

 private:
  std::fenv_t saved_;
};

// One parallel loop. Each worker claims pieces of its own contiguous share, and then of the
// others'. Workers start far apart because two that touch the same new huge page both have to clear
// it.
class Job {
 public:
  Job(int workers, int64_t count, const Threads::Body& body)
      : shares_(workers),
        piece_(ceil_div(count, workers * cpu_tuning::kPiecesPerWorker)),
        unfinished_(count),
        body_(body) {
    for (int worker = 0; worker < workers; ++worker) {
      shares_[worker].next = count * worker / workers;
      shares_[worker].end = count * (worker + 1) / workers;
    }
  }

  void work(int worker) noexcept {
    for (size_t i = 0; i < shares_.size(); ++i) {
      Share& share = shares_[(worker + i) % shares_.size()];
      for (int64_t begin; (begin = share.next.fetch_add(piece_)) < share.end;) {
        run_piece(worker, begin, smaller(begin + piece_, share.end));
      }
    }
  }

  void wait() {
    for (int spin = 0; spin < cpu_tuning::kSpinsBeforeSleep && unfinished_ > 0; ++spin) {
      std::this_thread::yield();
    }
    std::unique_lock lock(mutex_);
    finished_.wait(lock, [&] { return unfinished_ == 0; });
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };

  void run_piece(int worker, int64_t begin, int64_t end) noexcept {
    try {
      body_(worker, begin, end);
    } catch (...) {
      const std::lock_guard lock(mutex_);
      if (!failure_) failure_ = std::current_exception();
    }
    if ((unfinished_ -= end - begin) == 0) {
      const std::lock_guard lock(mutex_);
      finished_.notify_one();
    }
  }

  std::vector<Share> shares_;
  const int64_t piece_;
  std::atomic<int64_t> unfinished_;
  const Threads::Body& body_;  // A worker that starts late finds no piece, and never touches this.
  std::mutex mutex_;
  std::condition_variable finished_;
  std::exception_ptr failure_;
};

}  // namespace

Threads Threads::with_gradual_underflow() const {
  Threads threads = *this;
  threads.gradual_underflow_ = true;
  return threads;
}

int Threads::workers_for(int64_t bytes) const {
  return static_cast<int>(larger(smaller(bytes / cpu_tuning::kBytesPerWorker, count_), 1));
}

void Threads::for_ranges(int workers, int64_t count, const Body& body) const {
  if (!gradual_underflow_) return run_loop(workers, count, body);
  run_loop(workers, count, [&](int worker, int64_t begin, int64_t end) {
    const GradualUnderflow environment;
    body(worker, begin, end);
  });
}

void Threads::run_loop(int workers, int64_t count, const Body& body) const {
  workers = static_cast<int>(smaller(workers, count));
  if (workers <= 1) return body(0, 0, count);
  const auto job = std::make_shared<Job>(workers, count, body);
  try {
    for (int worker = 1; worker < workers; ++worker) {
      schedule_([job, worker] { job->work(worker); });
    }
  } catch (const std::bad_alloc&) {
    // Those already scheduled are using `body`; the caller takes over the others' shares.
  }
  job->work(0);
  job->wait();
}

}  // namespace jaxops
