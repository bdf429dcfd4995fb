#include <algorithm>
#include <cmath>

#include "cpu/kernels/kernels.h"
#include "cpu/kernels/line_pass.h"
#include "cpu/kernels/fft_lines.h"

namespace jaxops::JAXOPS_ISA {
int64_t knob(const char* n, int64_t d);
namespace {

// Beyond these, a vector of lines no longer fits in cache. A strided axis goes on for longer,
// because its other choice is to use a fraction of each cache line.
#define kMaxContiguousBundleBytes (knob("K_BUNDLE", 512) << 10)
constexpr int64_t kMaxStridedBundleBytes = 16 << 20;
constexpr int64_t kMinSplitSide = 16;
constexpr int64_t kMinSplitLength = 4096;
// Slices of the batch between these sizes go through all their passes while they are in cache.
constexpr int64_t kMinSliceBytes = 256 << 10, kMaxSliceBytes = 8 << 20;

template <class T, int Lanes>
void run_lines(const FftPass& pass, bool inverse, const T* in, T* out, const Threads& threads) {
  const int64_t length = pass.axes[0].length;
  const bool one_long_odd_line = pass.lines() == 1 && length % 2 == 1 && length > kMinThreadedLength;
  if (pass.kind == FftKind::kComplex || one_long_odd_line) {
    run_line_pass<T, Lanes>(pass, ComplexLines<T, Lanes>(pass, inverse), in, out, threads);
  } else {
    run_line_pass<T, Lanes>(pass, RealLines<T, Lanes>(pass, inverse), in, out, threads);
  }
}

// The divisor nearest below the square root, or 0 if the pass cannot be split.
int64_t split_rows(const FftPass& pass) {
  const FftAxis& axis = pass.axes[0];
  if (pass.kind != FftKind::kComplex || pass.real_output || pass.source == pass.target ||
      axis.length < kMinSplitLength || axis.in_extent != axis.length ||
      axis.out_extent != axis.length) {
    return 0;
  }
  for (auto rows = static_cast<int64_t>(std::sqrt(axis.length)); rows >= kMinSplitSide; --rows) {
    if (axis.length % rows == 0) return rows;
  }
  return 0;
}

// A long transform as two passes of short ones, which fill vectors, caches and threads. The first
// stores transposed, which leaves the second in place and in order.
template <class T>
void run_split(const FftPass& pass, int64_t rows, bool inverse, const T* in, T* out,
               const Threads& threads) {
  const FftAxis& axis = pass.axes[0];
  const int64_t columns = axis.length / rows;
  const auto outer = std::find_if(pass.batch.begin(), pass.batch.end(), [&](const Loop& loop) {
    return loop.out_stride > axis.out_stride;
  });
  const std::vector<Loop> inner(pass.batch.begin(), outer);

  FftPass first = pass;
  first.scale = 1;
  first.axes[0] = {rows, rows, rows, columns * axis.in_stride, axis.out_stride};
  first.batch.insert(first.batch.begin() + inner.size(),
                     {columns, axis.in_stride, rows * axis.out_stride});
  const SplitTwiddles<T> twiddles(rows, columns, turn_count(inner), first.lines(), inverse);
  run_line_pass<T, kLanes<T>>(first, ComplexLines<T, kLanes<T>>(first, inverse, &twiddles), in, out,
                              threads);

  FftPass second = pass;
  second.real_input = false;
  second.axes[0] = {columns, columns, columns, rows * axis.out_stride, rows * axis.out_stride};
  second.batch.insert(second.batch.begin() + inner.size(), {rows, 0, axis.out_stride});
  for (Loop& loop : second.batch) loop.in_stride = loop.out_stride;
  run_lines<T, kLanes<T>>(second, inverse, out, out, threads);
}

template <class T>
void run_pass(const FftPass& pass, bool inverse, const T* in, T* out, const Threads& threads) {
  const FftAxis& axis = pass.axes[0];
  const int64_t bundle_bytes =
      axis.length * (pass.kind == FftKind::kComplex ? 2 : 1) * kLanes<T> * sizeof(T);
  const bool fills_vectors = pass.lines() > 1 && 2 * pass.lines() >= kLanes<T>;
  const bool strided = axis.in_stride != 1 || axis.out_stride != 1;
  const bool in_cache = fills_vectors && bundle_bytes <= kMaxContiguousBundleBytes;
  if (const int64_t rows = in_cache ? 0 : split_rows(pass)) {
    run_split(pass, rows, inverse, in, out, threads);
  } else if (in_cache || (fills_vectors && strided && bundle_bytes <= kMaxStridedBundleBytes)) {
    run_lines<T, kLanes<T>>(pass, inverse, in, out, threads);
  } else {
    const LendThreads lend(threads);
    run_lines<T, 1>(pass, inverse, in, out, threads);
  }
}

template <class T>
void run_passes(const Fft& problem, const Threads& threads) {
  const FftPlan plan = plan_fft(problem, Device::kCpu);
  const Scratch temporary(plan.temporary_elements * 2 * sizeof(T));
  const auto writable = [&](FftBuffer buffer) {
    return buffer == FftBuffer::kOutput ? static_cast<T*>(problem.output) : temporary.data<T>();
  };
  for (const FftPass& pass : plan.passes) {
    const T* in = pass.source == FftBuffer::kInput ? static_cast<const T*>(problem.input)
                                                   : writable(pass.source);
    run_pass(pass, problem.inverse, in, writable(pass.target), threads);
  }
}

template <class T>
void run(const Fft& problem, const Threads& threads) {
  const int64_t slices = problem.leading_batch();
  const int64_t slice_bytes = problem.output_bytes() / slices;
  const int64_t per_chunk = ceil_div(kMinSliceBytes, slice_bytes);
  const int64_t chunks = ceil_div(slices, per_chunk);
  const int workers = threads.workers_for(problem.output_bytes());
  const bool balanced = chunks % workers == 0 || chunks >= 4 * workers;
  if (problem.axes.size() == 1 || chunks == 1 || !balanced || slice_bytes > kMaxSliceBytes) {
    return run_passes<T>(problem, threads);
  }
  threads.for_ranges(workers, chunks, [&](int, int64_t begin, int64_t end) {
    for (int64_t first = begin * per_chunk; first < end * per_chunk; first += per_chunk) {
      run_passes<T>(problem.slice({first, smaller(first + per_chunk, slices)}), Threads());
    }
  });
}

}  // namespace

void fft(const Fft& problem, const Threads& threads) {
  problem.double_precision ? run<double>(problem, threads) : run<float>(problem, threads);
}

}  // namespace jaxops::JAXOPS_ISA
