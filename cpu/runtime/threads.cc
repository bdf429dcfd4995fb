#include "cpu/runtime/threads.h"

#include <cfenv>

#include "cpu/runtime/thread_team.h"
#include "cpu/tuning.h"

namespace jaxops {
namespace {

// While a GradualUnderflow exists, the thread has the default floating-point environment, which
// keeps subnormal numbers.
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

}  // namespace

Threads Threads::with_gradual_underflow() const {
  Threads threads = *this;
  threads.gradual_underflow_ = true;
  return threads;
}

int Threads::workers_for(int64_t bytes) const {
  return cpu_tuning::workers_worth_waking(bytes, count_);
}

bool Threads::keep_in_cache(int64_t bytes) const {
  return bytes <= count_ * cpu_tuning::kMaxCachedBytesPerWorker;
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
  run_job(workers, count, body, schedule_);
}

}  // namespace jaxops
