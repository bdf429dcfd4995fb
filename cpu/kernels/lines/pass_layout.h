// Decides how a pass is shared among workers, and how each worker's memory is divided:
//
//   | buffer 0 | buffer 1 | ... | workspace |
//   <- pitch ->
//   <---------------- share ----------------->
#pragma once

#include "cpu/runtime/threads.h"

namespace jaxops::JAXOPS_ISA {

// The memory and threads that a core asks of run_pass. Sizes count vectors.
struct CoreNeeds {
  int64_t buffer_size, work_size;
  bool can_share_line;     // Whether several workers can transform a single line together.
  int64_t transforms = 1;  // The core's work for each line, as a number of plain transforms.
};

struct PassLayout {
  int64_t lane_batches, buffers_per_lane_batch;
  int workers, workers_per_line;  // At most one of these two is above 1.
  int64_t pitch, share;  // The distances between buffers and between workers' memories, in vectors.
};

PassLayout lay_out_pass(int64_t lines, int64_t wanted_lane_batch_lines, int lanes,
                        int64_t real_size, const CoreNeeds& core, const Threads& threads);

}  // namespace jaxops::JAXOPS_ISA
