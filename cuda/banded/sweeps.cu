// Plans the sweeps of common/banded/sweep.h.
#include "common/base/coverage.h"
#include "cuda/banded/narrow.cuh"
#include "cuda/banded/product.cuh"
#include "cuda/banded/tridiagonal.cuh"
#include "cuda/banded/wide.cuh"
#include "cuda/runtime/planners.h"

namespace jaxops {
namespace {

using namespace banded;
using namespace cuda_tuning;

bool is_narrow(const Sweep& sweep) {
  bool is_fixed = false;
  with_algorithm(sweep, [&](auto, auto widths) { is_fixed = kIsFixed<decltype(widths)>; });
  return is_fixed;
}

template <class Algorithm, class W, class E>
void add_narrow(Plan& plan, SweepLaunch launch) {
  cover("banded: a line for each thread");
  constexpr int64_t kStaticBytes = sizeof(NarrowBlock<E>);
  const int streams = launch.sweep.inputs() + launch.sweep.out.count;
  const int64_t blocks = ceil_div(launch.lines.count, kWarp);
  const auto bytes_for = [&](int bits) {
    launch.segment_bits = bits, launch.stream_pitch = kNarrowStepPitch << bits;
    return static_cast<int64_t>(2 * streams * launch.stream_pitch * sizeof(E));
  };
  // Longer segments wait less often for memory. So they are made as long as still lets a
  // multiprocessor run all its blocks at once.
  const int64_t wanted = ceil_div(blocks, multiprocessors());
  // If there are far more blocks than can run at once, each gets half the shared memory and warps,
  // so that twice as many hide each other's waits.
  const int crowding = wanted > 2 * kNarrowBandedBlocks ? 2 : 1;
  const int64_t share = max_shared_bytes() / smaller(wanted, crowding * kNarrowBandedBlocks);
  const int64_t room = share - kStaticBytes - kReservedSharedBytes;
  int bits = kMaxBandedSegmentBits;
  while (bits > kMinBandedSegmentBits && bytes_for(bits) > room) --bits;
  // Many streams of complex doubles can overflow 48 KiB even at the shortest segment above.
  if (bytes_for(bits) + kStaticBytes > max_shared_bytes()) --bits;
  const int64_t bytes = bytes_for(bits);
  const int threads = kWarp * smaller(1 + streams, kMaxNarrowBandedWarps / crowding);
  plan.launch(narrow_kernel<Algorithm, W, E>, {blocks, threads, bytes}, launch);
}

template <class Algorithm, class E>
void add_wide(Plan& plan, const SweepLaunch& sweep) {
  WideLaunch launch{sweep, static_cast<int>(Algorithm::state_size(sweep.sweep.widths))};
  const auto bytes_for = [&](int bits) {
    launch.segment_bits = bits, launch.stream_pitch = (1 << bits) + 1;
    return static_cast<int64_t>(launch.block_size() * sizeof(E));
  };
  int bits = kMaxBandedSegmentBits;
  while (bits > kMinBandedSegmentBits && bytes_for(bits) > kWideBandedBytes) --bits;
  const int64_t bytes = bytes_for(bits), lines = launch.lines.count;
  // Many lines fill the GPU anyway, and fewer warps then wait less for each other.
  const int64_t wanted =
      smaller(ceil_div(launch.state_size, kBandedStatePerWarp), kMaxWideBandedWarps);
  const int threads = kWarp * smaller(wanted, ceil_div(kBusyThreads, kWarp * lines));
  if (bytes + kReservedSharedBytes <= max_shared_bytes()) {
    cover("banded: a line for each block");
    return plan.launch(wide_kernel<Algorithm, true, E>, {lines, threads, bytes}, launch);
  }
  cover("banded: states in global memory");
  launch.spill = plan.reserve(lines * bytes);
  plan.launch(wide_kernel<Algorithm, false, E>, {lines, threads}, launch);
}

template <class E>
void add_sweep(Plan& plan, const SweepLaunch& launch) {
  with_algorithm(launch.sweep, [&](auto algorithm, auto widths) {
    if constexpr (kIsFixed<decltype(widths)>) {
      add_narrow<decltype(algorithm), decltype(widths), E>(plan, launch);
    } else {
      add_wide<decltype(algorithm), E>(plan, launch);
    }
  });
}

template <class E>
void add_banded(Plan& plan, const Banded& problem) {
  const BandedPlan banded = plan_banded(problem, /*guards_range=*/true);
  if (problem.operation == BandedOperation::kMatmul) {
    cover("banded: product");
    return add_product<E>(plan, problem, banded);
  }
  if (takes_trees(problem)) return add_trees<E>(plan, banded);
  plan.reserve(banded.lines.count * banded.work_size * sizeof(E));
  for (const Sweep& sweep : banded.sweeps) {
    const SweepLaunch launch{sweep, banded.lines, banded.work_size, is_narrow(banded.sweeps[0])};
    plan.borrow_workspace([&] { add_sweep<E>(plan, launch); });
  }
}

}  // namespace

void add_steps(Plan& plan, const Banded& problem) {
  if (problem.double_precision)
    return (problem.is_complex ? add_banded<Complex<double>> : add_banded<double>)(plan, problem);
  (problem.is_complex ? add_banded<Complex<float>> : add_banded<float>)(plan, problem);
}

}  // namespace jaxops
