#include "cpu/runtime/job.h"

#include "cpu/runtime/spin.h"
#include "cpu/tuning.h"

namespace jaxops {

Job::Job(int workers, int64_t count, const Threads::Body& body)
    : shares_(workers),
      piece_(ceil_div(count, workers * cpu_tuning::kPiecesPerWorker)),
      body_(body),
      unfinished_(count) {
  for (int worker = 0; worker < workers; ++worker) {
    shares_[worker].next = count * worker / workers;
    shares_[worker].end = count * (worker + 1) / workers;
  }
}

// Writing to what other cores watch is slow, so it looks before it claims, and reports by the
// share.
void Job::work(int worker) noexcept {
  for (size_t i = 0; i < shares_.size() && (i == 0 || !is_finished()); ++i) {
    Share& share = shares_[(worker + i) % shares_.size()];
    int64_t done = 0;
    for (int64_t begin;
         share.next < share.end && (begin = share.next.fetch_add(piece_)) < share.end;) {
      const int64_t end = smaller(begin + piece_, share.end);
      done += end - begin;
      try {
        body_(worker, begin, end);
      } catch (...) {
        const std::lock_guard lock(mutex_);
        if (!failure_) failure_ = std::current_exception();
      }
    }
    if (done > 0 && (unfinished_ -= done) == 0) {
      const std::lock_guard lock(mutex_);
      finished_.notify_one();
    }
  }
}

void Job::wait() {
  if (!spin_until([&] { return is_finished(); }, cpu_tuning::kMicrosecondsForLastPieces)) {
    std::unique_lock lock(mutex_);
    finished_.wait(lock, [&] { return is_finished(); });
  }
  if (failure_) std::rethrow_exception(failure_);
}

}  // namespace jaxops
