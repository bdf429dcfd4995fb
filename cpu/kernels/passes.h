// Runs the passes of a plan, for Fourier, cosine and sine transforms alike.
#pragma once

#include "common/fft.h"
#include "common/routes.h"
#include "cpu/kernels/ducc.h"
#include "cpu/memory.h"

namespace jaxops::JAXOPS_ISA {

// Calls `body` with how many lines to transform at once: a vector's worth, or one.
template <class T, class Body>
void with_lanes(const FftPass& pass, const Threads& threads, Body&& body) {
  // Beyond the first, a vector of lines no longer fits in cache. It is still the better choice
  // where a single line would use a fraction of each cache line, or, being real and odd, of each
  // vector.
  constexpr int64_t kMaxCachedVectorBytes = 1 << 20, kMaxVectorBytes = 16 << 20;
  const FftAxis& axis = pass.axes[0];
  const bool is_complex = pass.kind == FftKind::kComplex;
  const int64_t lines = pass.lines(),
                bytes = axis.length * (is_complex ? 2 : 1) * kLanes<T> * sizeof(T);
  const bool strided = axis.in_stride != 1 || axis.out_stride != 1;
  const bool many_odd =
      !is_complex && axis.length % 2 == 1 && lines > 2 * threads.workers_for(INT64_MAX);
  if (lines > 1 && 2 * lines >= kLanes<T> &&
      bytes <= (strided || many_odd ? kMaxVectorBytes : kMaxCachedVectorBytes)) {
    take_route(strided ? "lines: columns" : "lines: rows");
    body(std::integral_constant<int, kLanes<T>>{});
  } else {
    take_route("lines: one at a time");
    const LendThreads lend(threads);
    body(std::integral_constant<int, 1>{});
  }
}

// Calls run_pass(pass, in, out, threads) for each pass, on the whole batch or on slices of it.
template <class T, class RunPass>
void run_passes(const Fft& problem, const Threads& threads, RunPass&& run_pass) {
  const auto run_all = [&](const Fft& part, const Threads& pool) {
    const FftPlan plan = plan_fft(part, Device::kCpu);
    const Scratch temporary(plan.temporary_elements * 2 * sizeof(T));
    for (const FftPass& pass : plan.passes) {
      run_pass(pass, static_cast<const T*>(part.source_of(pass, temporary.data())),
               static_cast<T*>(part.target_of(pass, temporary.data())), pool);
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
