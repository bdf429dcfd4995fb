// Launches a plan's kernels as one CUDA graph when the same call keeps coming back.
//
// XLA makes graphs only of five or more operations in a row. A shorter loop body launches each
// kernel separately, and for small arrays the launches take longer than the kernels. The buffers of
// such a loop stay where they are, so the plan can be recorded once for them.
#pragma once

#include <array>

#include "common/base/lru_cache.h"
#include "cuda/runtime/plan.h"
#include "cuda/tuning.h"

namespace jaxops {

class ReplayedPlan {
 public:
  // `bytes` is the size of the call's operands and results.
  ReplayedPlan(Plan plan, int64_t bytes);

  int64_t work_bytes() const { return plan_.work_bytes(); }
  const Plan::OnlyStep& only_step() const { return plan_.only_step(); }

  void run(const Buffers& buffers, cudaStream_t stream);

 private:
  struct Recording {
    std::mutex mutex;  // A graph takes one caller at a time.
    int runs = 0;
    std::shared_ptr<CUgraphExec_st> graph;

    int64_t footprint() const { return 0; }
  };

  const Plan plan_;
  const bool is_worth_recording_;
  LruCache<std::array<char*, kBufferCount>, Recording> recordings_{cuda_tuning::kMaxRecordings, 0};
};

}  // namespace jaxops
