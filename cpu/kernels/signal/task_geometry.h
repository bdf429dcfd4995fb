// The geometry of a convolution. What run_pass sees as a line is a task: one block of one line of
// the output, or one partial sum of such a block.
#pragma once

#include "common/signal/convolve.h"
#include "cpu/kernels/lines/loop_geometry.h"

namespace jaxops::JAXOPS_ISA {

struct Task {
  int64_t signal, out;  // The offsets of the task's lines in the signal and in the output.
  int64_t filter;       // The filter's offset or, with shared spectra, its spectrum's number.
  int64_t block, part;
  bool repeats_filter;  // Whether the cursor's previous task in this lane had the same filter.
};

class TaskCursor {
 public:
  TaskCursor(const ConvolvePlan& plan, int64_t line)
      : tasks_(plan.tasks()),
        part_(line / tasks_),
        task_(line % tasks_),
        data_(plan.task_data, task_),
        filters_(plan.task_filters, task_) {}

  // Writes the next `Lanes` tasks. On entry `tasks` still holds those of the previous call, since
  // the lane batch has a single buffer.
  template <int Lanes>
  void take(int64_t count, Task (&tasks)[Lanes]) {
    Offsets data[Lanes], filters[Lanes];
    data_.take(count, data);
    filters_.take(count, filters);
    for (int lane = 0; lane < Lanes; ++lane) {
      const auto [filter, block] = filters[lane];
      const bool repeats_filter = started_ && tasks[lane].filter == filter;
      tasks[lane] = {data[lane].in, data[lane].out, filter, block, part_, repeats_filter};
      // After the last task of a partial sum, the loop cursors wrap around by themselves.
      if (lane + 1 < count && ++task_ == tasks_) task_ = 0, ++part_;
    }
    started_ = true;
  }

 private:
  int64_t tasks_, part_, task_;
  LoopCursor data_, filters_;
  bool started_ = false;
};

class TaskGeometry {
 public:
  using Place = Task;

  explicit TaskGeometry(const ConvolvePlan& plan) : plan_(plan) {}

  int64_t lines() const { return plan_.tasks() * plan_.parts; }
  int64_t wanted_lane_batch_lines() const { return 1; }
  TaskCursor cursor(int64_t line) const { return {plan_, line}; }

 private:
  const ConvolvePlan& plan_;
};

}  // namespace jaxops::JAXOPS_ISA
