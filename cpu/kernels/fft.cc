#include "cpu/kernels/fft_lines.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/line_pass.h"

namespace jaxops::JAXOPS_ISA {
namespace {

// Beyond these, a vector of lines no longer fits in cache. A strided axis goes on for longer,
// because its other choice is to use a fraction of each cache line.
constexpr int64_t kMaxContiguousBundleBytes = 1 << 20;
constexpr int64_t kMaxStridedBundleBytes = 16 << 20;
// Slices of the batch between these sizes go through all their passes while they are in cache.
constexpr int64_t kMinSliceBytes = 256 << 10, kMaxSliceBytes = 8 << 20;

template <class T, int Lanes>
void run_lines(const FftPass& pass, bool inverse, const T* in, T* out, const Threads& threads) {
  const int64_t length = pass.axes[0].length;
  // ducc0 neither vectorises nor threads a single real line of odd length, but does a complex one.
  if (pass.kind == FftKind::kComplex ||
      (Lanes == 1 && length % 2 == 1 && length > kMinThreadedLength)) {
    run_line_pass<T, Lanes>(pass, ComplexLines<T, Lanes>(pass, inverse), in, out, threads);
  } else {
    run_line_pass<T, Lanes>(pass, RealLines<T, Lanes>(pass, inverse), in, out, threads);
  }
}

template <class T>
void run_split(const SplitPass& split, bool inverse, const T* in, T* out, const Threads& threads) {
  const SplitTwiddles<T> twiddles(split, inverse);
  const ComplexLines<T, kLanes<T>> columns(split.first, inverse, &twiddles);
  run_line_pass<T, kLanes<T>>(split.first, columns, in, out, threads);
  run_lines<T, kLanes<T>>(split.second, inverse, out, out, threads);
}

template <class T>
void run_pass(const FftPass& pass, bool inverse, const T* in, T* out, const Threads& threads) {
  const FftAxis& axis = pass.axes[0];
  const int64_t bundle_bytes =
      axis.length * (pass.kind == FftKind::kComplex ? 2 : 1) * kLanes<T> * sizeof(T);
  const bool fills_vectors = pass.lines() > 1 && 2 * pass.lines() >= kLanes<T>;
  const bool strided = axis.in_stride != 1 || axis.out_stride != 1;
  if (pass.engine == FftEngine::kSplit) {
    run_split(split_pass(pass), inverse, in, out, threads);
  } else if (fills_vectors &&
             bundle_bytes <= (strided ? kMaxStridedBundleBytes : kMaxContiguousBundleBytes)) {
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
