// Runs the passes of a plan, for Fourier, cosine and sine transforms alike.
#pragma once

#include <algorithm>
#include <cmath>

#include "common/base/routes.h"
#include "common/fourier/plan.h"
#include "cpu/kernels/lines/ducc.h"
#include "cpu/kernels/simd/simd.h"
#include "cpu/runtime/memory.h"

namespace jaxops::JAXOPS_ISA {

// Lines in a 16-byte vector, which serves where there are too few to keep wide ones busy.
template <class T>
constexpr int kNarrowLanes = std::min<int>(kLanes<T>, kLaneBytes / sizeof(T));

// How many lines to transform at once so that the busiest worker finishes first.
template <class T>
int choose_lanes(const FftPass& pass, bool strided, const Threads& threads) {
  constexpr int64_t kMaxCachedVectorBytes = 1 << 20, kMaxVectorBytes = 16 << 20;
  const int64_t lines = pass.lines();
  const int64_t line_bytes =
      pass.axes[0].length * (pass.kind == FftKind::kComplex ? 2 : 1) * sizeof(T);
  const int workers = threads.workers_for(kCopiesPerTransform * lines * line_bytes);
  const auto time = [&](int lanes, double per_vector) {
    const bool fits = lanes == 1 || lanes * line_bytes <= kMaxVectorBytes;
    return fits ? per_vector * ceil_div(lines, lanes * workers) : HUGE_VAL;
  };
  // In single lines. Out of cache, a vector costs in proportion to its bytes, unless the axis is
  // strided, where wider ones use more of each cache line.
  const double narrow_cost = 1 + 0.2 * kNarrowLanes<T>;
  const double discount = strided || kLanes<T> * line_bytes <= kMaxCachedVectorBytes ? 0.6 : 1;
  const double wide_cost = narrow_cost * std::max(1.0, discount * kLanes<T> / kNarrowLanes<T>);
  const double single = time(1, 1), narrow = time(kNarrowLanes<T>, narrow_cost),
               wide = time(kLanes<T>, wide_cost);
  return wide < std::min(single, narrow) ? kLanes<T> : narrow < single ? kNarrowLanes<T> : 1;
}

// Calls `body` with that number, as a constant.
template <class T, class Body>
void with_lanes(const FftPass& pass, const Threads& threads, Body&& body) {
  const bool strided = pass.axes[0].in_stride != 1 || pass.axes[0].out_stride != 1;
  const int lanes = choose_lanes<T>(pass, strided, threads);
  if (lanes == 1) {
    take_route("lines: one at a time");
    const LendThreads lend(threads);
    body(std::integral_constant<int, 1>{});
  } else if (lanes < kLanes<T>) {
    take_route("lines: narrow vectors");
    body(std::integral_constant<int, kNarrowLanes<T>>{});
  } else {
    take_route(strided ? "lines: columns" : "lines: rows");
    body(std::integral_constant<int, kLanes<T>>{});
  }
}

// Calls run_pass(pass, in, out, threads) for each pass, on the whole batch or on slices of it.
template <class T, class RunPass>
void run_passes(const Fft& problem, const Threads& threads, RunPass&& run_pass) {
  const auto run_all = [&](const Fft& part, const Threads& pool) {
    const FftPlan plan = plan_fft(part, Device{});
    const Scratch temporary(plan.temporary_elements * 2 * sizeof(T));
    for (const FftPass& pass : plan.passes) {
      run_pass(pass, static_cast<const T*>(pass.source_in(part, temporary.data())),
               static_cast<T*>(pass.target_in(part, temporary.data())), pool);
    }
  };

  // Slices between these sizes go through all their passes while they are in cache.
  constexpr int64_t kMinSliceBytes = 256 << 10, kMaxSliceBytes = 8 << 20;
  const int64_t slices = problem.leading_batch(), slice_bytes = problem.output_bytes() / slices;
  const int64_t per_chunk = ceil_div(kMinSliceBytes, slice_bytes);
  const int64_t chunks = ceil_div(slices, per_chunk);
  const int workers = threads.workers_for(problem.output_bytes());
  const bool balanced = chunks % workers == 0 || chunks >= 4 * workers;
  if (problem.axes.size() == 1 || chunks == 1 || !balanced || slice_bytes > kMaxSliceBytes) {
    return run_all(problem, threads);
  }
  take_route("lines: slices in cache");
  threads.for_ranges(workers, chunks, [&](int, int64_t begin, int64_t end) {
    for (int64_t first = begin * per_chunk; first < end * per_chunk; first += per_chunk) {
      run_all(problem.slice({first, smaller(first + per_chunk, slices)}), Threads());
    }
  });
}

}  // namespace jaxops::JAXOPS_ISA
