#include "cpu/kernels/lines/pass_layout.h"

#include <algorithm>

#include "cpu/kernels/lines/lane_batch.h"
#include "cpu/runtime/memory.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {

PassLayout lay_out_pass(int64_t lines, int64_t wanted_lane_batch_lines, int lanes,
                        int64_t real_size, const CoreNeeds& core, const Threads& threads) {
  const int64_t line_bytes = core.buffer_size * real_size, vector_bytes = lanes * real_size;
  const int workers =
      threads.workers_for(cpu_tuning::kCopiesPerTransform * core.transforms * lines * line_bytes);
  const int64_t lane_batch_lines = std::min(
      {wanted_lane_batch_lines, cpu_tuning::kMaxLaneBatchBytes / line_bytes, lines / workers});
  const bool share_lines = lanes == 1 && lines < workers && core.can_share_line;
  // An odd number of cache lines between buffers keeps them from evicting each other.
  const auto padded = [&](int64_t size) {
    const int64_t bytes = round_up((size + 2 * kGuardVectors) * vector_bytes, kCacheLine);
    return (bytes | kCacheLine) / vector_bytes;
  };

  PassLayout layout;
  layout.buffers_per_lane_batch =
      std::clamp<int64_t>(lane_batch_lines / lanes, 1, cpu_tuning::kMaxLaneBatchBuffers);
  layout.lane_batches = ceil_div(lines, layout.buffers_per_lane_batch * lanes);
  layout.workers = share_lines ? 1 : static_cast<int>(smaller(workers, layout.lane_batches));
  layout.workers_per_line = share_lines ? workers : 1;
  layout.pitch = padded(core.buffer_size);
  layout.share = layout.buffers_per_lane_batch * layout.pitch + padded(core.work_size);
  return layout;
}

}  // namespace jaxops::JAXOPS_ISA
