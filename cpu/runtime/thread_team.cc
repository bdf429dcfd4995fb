#include "cpu/runtime/thread_team.h"

#include <atomic>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <utility>

#include "cpu/runtime/spin.h"
#include "cpu/tuning.h"

namespace jaxops {
namespace {

using namespace cpu_tuning;

constexpr int kWorkerSlots = 512;
// Processors fetch cache lines in pairs, so data that different cores write is kept this many bytes
// apart.
constexpr int kSeparation = 128;

// Identifies the parallel loop that is under way. `workers` is 0 once it has finished.
struct alignas(8) Job {
  uint32_t number;
  int32_t workers;

  bool operator!=(const Job& other) const {
    return number != other.number || workers != other.workers;
  }
};

// A range of work chunks. It carries its job's number, so that a late worker cannot claim chunks of
// a later job.
struct alignas(8) WorkChunks {
  uint32_t job;
  uint16_t begin, end;
};
static_assert(kWorkerSlots * kWorkChunksPerWorker <= UINT16_MAX);

struct alignas(kSeparation) Share {
  std::atomic<WorkChunks> left{};

  // Claims some of the share's remaining chunks: from the front for its owner, and from the back
  // for any other worker. The result is empty only if none remain.
  WorkChunks claim(uint32_t job, bool is_owner) {
    const int parts = is_owner ? kOwnerClaimDivisor : kHelperClaimDivisor;
    for (WorkChunks all = left; all.job == job && all.begin < all.end;) {
      const int64_t count = ceil_div(all.end - all.begin, parts);
      const auto cut = static_cast<uint16_t>(is_owner ? all.begin + count : all.end - count);
      const WorkChunks front{job, all.begin, cut}, back{job, cut, all.end};
      if (left.compare_exchange_weak(all, is_owner ? back : front)) return is_owner ? front : back;
    }
    return {};
  }
};

class ThreadTeam {
 public:
  // Runs one job, with the caller as worker 0, and returns the first exception that any worker
  // threw.
  std::exception_ptr run(int workers, int64_t count, const Threads::Body& body,
                         const Threads::Schedule& schedule) {
    const Job job{job_.load().number + 1, workers};
    const int64_t chunks = smaller(count, workers * kWorkChunksPerWorker);
    const auto start = [&](int worker) { return static_cast<uint16_t>(chunks * worker / workers); };
    for (int worker = 0; worker < workers; ++worker) {
      shares_[worker].left.store({job.number, start(worker), start(worker + 1)},
                                 std::memory_order_relaxed);
    }
    unfinished_.store(chunks, std::memory_order_relaxed);
    count_ = count, chunks_ = chunks, body_ = &body;
    job_ = job;
    fill_slots(workers, schedule);
    work(0, job);
    wait_for_last_chunks();
    job_.store({job.number, 0}, std::memory_order_release);
    return std::exchange(failure_, nullptr);
  }

 private:
  bool take_slot(int worker) { return !is_taken_[worker] && !is_taken_[worker].exchange(true); }

  void fill_slots(int workers, const Threads::Schedule& schedule) {
    for (int worker = 1; worker < workers; ++worker) {
      try {
        if (take_slot(worker)) schedule([this, worker] { serve_slot(worker); });
      } catch (const std::bad_alloc&) {
        is_taken_[worker] = false;  // The other workers take over this slot's share.
      }
    }
  }

  void serve_slot(int worker) {
    Job last{}, next{};
    const auto is_wanted = [&] {
      next = job_;
      return next != last && worker < next.workers;
    };
    const auto is_finished = [&] { return job_.load() != last; };
    do {
      while (spin_until(is_wanted, kMicrosecondsInSlot)) {
        work(worker, last = next);
        if (!spin_until(is_finished, kMicrosecondsForLastChunks)) break;
      }
      is_taken_[worker] = false;
      // The loop checks once more, because a job that has just started may have found the slot
      // still taken, and scheduled no thread for it.
    } while (is_wanted() && take_slot(worker));
  }

  // Runs the worker's own share of the job, and then helps with the others'. Writing to memory that
  // other cores watch is slow, so a worker reads before it claims, and reports progress once for
  // each share. `body_`, `count_` and `chunks_` are valid only while the worker holds chunks.
  void work(int worker, Job job) noexcept {
    const auto is_finished = [&] { return worker == 0 ? unfinished_ == 0 : job_.load() != job; };
    for (int i = 0; i < job.workers && !is_finished(); ++i) {
      Share& share = shares_[(worker + i) % job.workers];
      int64_t done = 0;
      for (WorkChunks held; held = share.claim(job.number, i == 0), held.begin < held.end;) {
        done += held.end - held.begin;
        try {
          (*body_)(worker, count_* held.begin / chunks_, count_ * held.end / chunks_);
        } catch (...) {
          const std::lock_guard lock(mutex_);
          if (!failure_) failure_ = std::current_exception();
        }
      }
      if (done > 0 && (unfinished_ -= done) == 0 && worker > 0) {
        const std::lock_guard lock(mutex_);
        finished_.notify_one();
      }
    }
  }

  void wait_for_last_chunks() {
    const auto is_finished = [&] { return unfinished_ == 0; };
    if (spin_until(is_finished, kMicrosecondsForLastChunks)) return;
    std::unique_lock lock(mutex_);
    finished_.wait(lock, is_finished);
  }

  // Waiting workers poll only the cache line that starts here.
  alignas(kSeparation) std::atomic<Job> job_{};
  int64_t count_ = 0, chunks_ = 0;
  const Threads::Body* body_ = nullptr;

  alignas(kSeparation) std::atomic<int64_t> unfinished_{0};
  alignas(kSeparation) std::mutex mutex_;
  std::condition_variable finished_;
  std::exception_ptr failure_;
  // Whether each worker slot has a thread in it, or one on its way there.
  alignas(kSeparation) std::atomic<bool> is_taken_[kWorkerSlots]{};
  Share shares_[kWorkerSlots];
};

// An entry in the list of thread teams. Jobs that overlap in time have a team each. No team is ever
// destroyed, since a thread may still be waiting in a worker slot when the process ends.
struct ListedTeam {
  ThreadTeam team;
  std::atomic<bool> is_busy{false};
  std::atomic<ListedTeam*> following{nullptr};

  ListedTeam* next() {
    if (following != nullptr) return following;
    auto added = std::make_unique<ListedTeam>();
    ListedTeam* known = nullptr;
    return following.compare_exchange_strong(known, added.get()) ? added.release() : known;
  }
};

}  // namespace

void run_job(int workers, int64_t count, const Threads::Body& body,
             const Threads::Schedule& schedule) {
  static ListedTeam* const first = new ListedTeam;
  ListedTeam* listed = first;
  while (listed->is_busy.exchange(true)) listed = listed->next();
  const std::exception_ptr failure =
      listed->team.run(smaller(workers, kWorkerSlots), count, body, schedule);
  listed->is_busy.store(false, std::memory_order_release);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace jaxops
