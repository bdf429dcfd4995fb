// Plans a Fourier, cosine or sine transform and runs its passes.
//
// Usually all workers share each pass. But a batch of small transforms over several axes is cut
// into groups of slices. One worker takes a group through all its passes while it is in cache.
#pragma once

#include "common/base/routes.h"
#include "common/fourier/plan.h"
#include "cpu/kernels/fourier/axis_pass.h"
#include "cpu/runtime/memory.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {

// Calls run_one(AxisPass<T>) for each pass.
template <class T, class RunOne>
void run_plan(const Fft& problem, const Threads& xla_threads, RunOne&& run_one) {
  using namespace cpu_tuning;
  const Threads threads =
      problem.keeps_subnormals ? xla_threads.with_gradual_underflow() : xla_threads;
  const auto run_all = [&](const Fft& part, const Threads& pool) {
    const FftPlan plan = plan_fft(part, Device{});
    const Scratch temporary(plan.temporary_elements * 2 * sizeof(T));
    for (const FftPass& pass : plan.passes) {
      run_one(AxisPass<T>{pass, static_cast<const T*>(pass.source_in(part, temporary.data())),
                          static_cast<T*>(pass.target_in(part, temporary.data())), pool});
    }
  };

  const int64_t slices = problem.leading_batch(), slice_bytes = problem.output_bytes() / slices;
  const int64_t per_group = ceil_div(kMinSliceGroupBytes, slice_bytes);
  const int64_t groups = ceil_div(slices, per_group);
  const int workers = threads.workers_for(problem.output_bytes());
  const bool balanced = groups % workers == 0 || groups >= kMinSliceGroupsPerWorker * workers;
  if (problem.axes.size() == 1 || groups == 1 || !balanced || slice_bytes > kMaxSliceBytes) {
    return run_all(problem, threads);
  }
  take_route("lines: slices in cache");
  threads.for_ranges(workers, groups, [&](int, int64_t begin, int64_t end) {
    for (int64_t first = begin * per_group; first < end * per_group; first += per_group) {
      run_all(problem.slice({first, smaller(first + per_group, slices)}), Threads());
    }
  });
}

}  // namespace jaxops::JAXOPS_ISA
