#include "cpu/runtime/job.h"

#include "cpu/runtime/spin.h"
#include "cpu/tuning.h"

namespace jaxops {

Job::Job(int workers, int64_t count, const Threads::Body& body)
    : shares_(workers),
      count_(count),
      pieces_(smaller(count, workers * cpu_tuning::kPiecesPerWorker)),
      body_(body),
      unfinished_(pieces_) {
  const auto start = [&](int worker) { return static_cast<int32_t>(pieces_ * worker / workers); };
  for (int worker = 0; worker < workers; ++worker) {
    shares_[worker].left.store({start(worker), start(worker + 1)}, std::memory_order_relaxed);
  }
}

Job::Pieces Job::Share::claim(bool is_owner) {
  const int parts = is_owner ? cpu_tuning::kOwnerClaimDivisor : cpu_tuning::kHelperClaimDivisor;
  Pieces all = left;
  while (all.begin < all.end) {
    const auto count = static_cast<int32_t>(ceil_div(all.end - all.begin, parts));
    const int32_t cut = is_owner ? all.begin + count : all.end - count;
    const Pieces front{all.begin, cut}, back{cut, all.end};
    if (left.compare_exchange_weak(all, is_owner ? back : front)) return is_owner ? front : back;
  }
  return all;
}

// Writing to what other cores watch is slow, so it looks before it claims, and reports by the
// share.
void Job::work(int worker) noexcept {
  for (size_t i = 0; i < shares_.size() && (i == 0 || !is_finished()); ++i) {
    Share& share = shares_[(worker + i) % shares_.size()];
    int64_t done = 0;
    for (Pieces claimed; claimed = share.claim(i == 0), claimed.begin < claimed.end;) {
      done += claimed.end - claimed.begin;
      try {
        body_(worker, count_ * claimed.begin / pieces_, count_ * claimed.end / pieces_);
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
