#include "cpu/runtime/seats.h"

#include <utility>

#include "cpu/runtime/spin.h"
#include "cpu/tuning.h"

namespace jaxops {
namespace {

constexpr int kSeats = 256;

class alignas(64) Seat {
 public:
  // Returns false if the seat is busy with another call's job.
  bool offer(const std::shared_ptr<Job>& job, int worker, const Threads::Schedule& schedule) {
    std::unique_lock lock(mutex_);
    if (job_ && !job_->is_finished()) return false;
    const bool is_taken = std::exchange(job_, job) != nullptr;
    lock.unlock();
    ++offers_;
    if (is_taken) return true;
    try {
      schedule([this, worker] { serve(worker); });
    } catch (...) {
      lock.lock();
      job_ = nullptr;
      throw;
    }
    return true;
  }

 private:
  void serve(int worker) {
    for (std::shared_ptr<Job> job;;) {
      const unsigned seen = offers_;
      {
        const std::lock_guard lock(mutex_);
        if (job_ == job) return job_.reset();
        job = job_;
      }
      job->work(worker);
      const auto has_offer = [&] { return offers_ != seen; };
      if (spin_until([&] { return job->is_finished(); }, cpu_tuning::kMicrosecondsForLastPieces))
        spin_until(has_offer, cpu_tuning::kMicrosecondsInSeat);
    }
  }

  std::mutex mutex_;
  std::shared_ptr<Job> job_;  // Set for as long as a thread is in the seat, or on its way to it.
  std::atomic<unsigned> offers_{0};
};

}  // namespace

void call_worker(const std::shared_ptr<Job>& job, int worker, const Threads::Schedule& schedule) {
  // Never destroyed: a thread may still be in one when the process ends.
  static Seat* const seats = new Seat[kSeats];
  if (worker < kSeats && seats[worker].offer(job, worker, schedule)) return;
  schedule([job, worker] { job->work(worker); });
}

}  // namespace jaxops
