// Runs the sweeps of common/banded/sweep.h. If their widths are fixed, a warp takes 32 lines, and
// each thread keeps a state in registers. Otherwise a block takes one line, and shares its steps.
#include "common/banded/algorithms.h"
#include "common/base/routes.h"
#include "cuda/banded/product.cuh"
#include "cuda/banded/tiles.cuh"
#include "cuda/runtime/planners.h"
#include "cuda/tuning.h"

namespace jaxops {
namespace {

using namespace banded;
using namespace cuda_tuning;

constexpr int kWarp = 32;

// The team of numbers.h, with a warp for each row.
struct Block {
  static constexpr bool kHoldsRegisters = false;

  template <class Body>
  __device__ __forceinline__ static void all(int count, Body&& body) {
#pragma unroll 4
    for (int i = 0; i < count; ++i) body(i);
  }
  template <class Body>
  __device__ __forceinline__ static void from(int first, int step, int count, Body&& body) {
#pragma unroll 1
    for (int i = first; i < count; i += step) body(i);
  }
  template <class Body>
  __device__ __forceinline__ static void each(int count, Body&& body) {
    from(threadIdx.x, blockDim.x, count, body);
  }
  template <class Body>
  __device__ __forceinline__ static void rows(int count, Body&& body) {
    from(threadIdx.x / kWarp, blockDim.x / kWarp, count, body);
  }
  template <class Body>
  __device__ __forceinline__ static void columns(int count, Body&& body) {
    from(threadIdx.x % kWarp, kWarp, count, body);
  }
  __device__ __forceinline__ static void sync() { __syncthreads(); }
};

// Calls step(inputs, output) with the cursors of each step, for the line at `lane` in the tile.
template <bool Shared, class E, class Step>
__device__ __forceinline__ void for_each_step(const SweepLaunch& launch, const Buffers& buffers,
                                              E* tiles, int lane, Step&& step) {
  __shared__ HeldLines<E> held;
  held.locate(launch, buffers, threadIdx.x);
  __syncthreads();
  const Sweep& sweep = launch.sweep;
  const int segment = 1 << launch.segment_bits, pitch = launch.stream_pitch;
  const int rows[] = {0, sweep.in[0].count * pitch,
                      (sweep.in[0].count + sweep.in[1].count) * pitch};
  const int inputs = sweep.inputs() * pitch;
  const auto fetch = [&](int64_t first, E* tile) {
#pragma unroll
    for (int i = 0; i < kMaxSweepInputs; ++i) {
      if (sweep.in[i].count > 0)
        move_segment<true, Shared>(launch, sweep.in[i], held, first, tile + rows[i]);
    }
    __pipeline_commit();
  };
  E* const output = tiles + 2 * inputs;
  fetch(0, tiles);
  int current = 0;
  for (int64_t first = 0; first < sweep.steps; first += segment, current = inputs - current) {
    __pipeline_wait_prior(0);
    __syncthreads();
    if (first + segment < sweep.steps) fetch(first + segment, tiles + inputs - current);
    const int count = lane < held.count ? smaller(segment, sweep.steps - first) : 0;
#pragma unroll 1
    for (int t = 0, at = lane; t < count; ++t, at += launch.step_pitch) {
      E* const tile = tiles + current + at;
      const Cursor<E, int> in[] = {{tile, pitch}, {tile + rows[1], pitch}, {tile + rows[2], pitch}};
      step(in, Cursor<E, int>{output + at, pitch});
    }
    __syncthreads();
    move_segment<false, Shared>(launch, sweep.out, held, first, output);
  }
  for (int s = 1; sweep.out.is_skewed && s < sweep.out.count && lane < held.count; ++s) {
    E* const corner = held.starts[2][lane] + sweep.corner + s * sweep.corner_pitch;
    for (int i = threadIdx.x - lane; i < s; i += launch.tile_lines > 1 ? 1 : blockDim.x)
      corner[i] = E{};
  }
}

template <class Algorithm, class W, class E>
__global__ void __launch_bounds__(kWarp) narrow_kernel(const __grid_constant__ SweepLaunch launch,
                                                       const __grid_constant__ Buffers buffers) {
  extern __shared__ __align__(16) char shared[];
  constexpr int kSize = kFixedStateSize<Algorithm, W>;
  E state[kSize];
#pragma unroll
  for (int i = 0; i < kSize; ++i)
    state[i] = first_state<Algorithm, E>({W::lower, W::width, W::columns}, i);
  for_each_step<true>(launch, buffers, reinterpret_cast<E*>(shared), threadIdx.x,
                      [&](const auto* in, auto out) {
                        E next[kSize] = {};
                        Algorithm::template step<Alone<true>>(W{}, state, next, in, out);
#pragma unroll
                        for (int i = 0; i < kSize; ++i) state[i] = next[i];
                      });
}

template <class Algorithm, bool Shared, class E>
__global__ void __launch_bounds__(kMaxBandedWarps* kWarp)
    wide_kernel(const __grid_constant__ SweepLaunch launch,
                const __grid_constant__ Buffers buffers) {
  extern __shared__ __align__(16) char shared[];
  E* const memory =
      Shared ? reinterpret_cast<E*>(shared)
             : reinterpret_cast<E*>(buffers[launch.spill]) + blockIdx.x * launch.spilled_size;
  const Widths widths = launch.sweep.widths;
  const int size = launch.state_size;
  Block::each(size, [&](int i) {
    memory[i] = first_state<Algorithm, E>(widths, i), memory[size + i] = E{};
  });
  int old = 0;
  for_each_step<Shared>(launch, buffers, memory + 2 * size, 0, [&](const auto* in, auto out) {
    Algorithm::template step<Block>(widths, memory + old, memory + (size - old), in, out);
    old = size - old;
  });
}

bool is_narrow(const Sweep& sweep) {
  bool is_fixed = false;
  with_algorithm(sweep, [&](auto, auto widths) { is_fixed = kIsFixed<decltype(widths)>; });
  return is_fixed;
}

template <class E>
void add_sweep(Plan& plan, const BandedPlan& banded, const Sweep& sweep) {
  with_algorithm(sweep, [&](auto algorithm, auto widths) {
    using Algorithm = decltype(algorithm);
    const int64_t lines = banded.lines.count;
    SweepLaunch launch{sweep, banded.lines, banded.work_size, is_narrow(banded.sweeps[0])};
    if constexpr (kIsFixed<decltype(widths)>) {
      take_route("banded: a line for each thread");
      const int run = getenv("RUN") ? atoi(getenv("RUN")) : kBandedRunBytes;  // KNOB
      launch.tile_lines = kWarp, launch.step_pitch = kWarp + 1;
      launch.segment_bits = ceil_log2(larger(smaller(run / sizeof(E), kWarp), 1));
      launch.stream_pitch = launch.step_pitch << launch.segment_bits;
      const Grid grid{ceil_div(lines, kWarp), kWarp,
                      static_cast<int64_t>(launch.tiles_size() * sizeof(E))};
      plan.launch(narrow_kernel<Algorithm, decltype(widths), E>, grid, launch);
    } else {
      launch.tile_lines = launch.step_pitch = 1,
      launch.state_size = Algorithm::state_size(sweep.widths);
      const auto size_for = [&](int bits) {
        launch.segment_bits = bits, launch.stream_pitch = (1 << bits) + 1;
        return 2 * launch.state_size + launch.tiles_size();
      };
      int bits = kMaxBandedSegmentBits;
      while (bits > kMinBandedSegmentBits && size_for(bits) * sizeof(E) > kBandedBlockBytes) --bits;
      const int64_t size = size_for(bits), bytes = size * sizeof(E);
      // Many lines fill the GPU anyway, and fewer warps then wait less for each other.
      const int64_t wanted = larger(
          ceil_div(launch.state_size, getenv("EW") ? atoi(getenv("EW")) : kBandedStatePerWarp), 1);
      const int threads = kWarp * smaller(smaller(wanted, kMaxBandedWarps),
                                          ceil_div(kBusyThreads * 4 / kWarp, lines));
      if (bytes + static_cast<int64_t>(sizeof(HeldLines<E>)) + kReservedSharedBytes <=
          max_shared_bytes()) {
        take_route("banded: a line for each block");
        return plan.launch(wide_kernel<Algorithm, true, E>, {lines, threads, bytes}, launch);
      }
      take_route("banded: states in global memory");
      launch.spilled_size = size, launch.spill = plan.reserve(lines * bytes);
      plan.launch(wide_kernel<Algorithm, false, E>, {lines, threads}, launch);
    }
  });
}

template <class E>
void add_banded(Plan& plan, const Banded& problem) {
  const BandedPlan banded = plan_banded(problem);
  if (problem.operation == BandedOperation::kMatmul) {
    take_route("banded: product");
    return add_product<E>(plan, problem, banded);
  }
  plan.reserve(banded.lines.count * banded.work_size * sizeof(E));
  for (const Sweep& sweep : banded.sweeps)
    plan.borrow_work_space([&] { add_sweep<E>(plan, banded, sweep); });
}

}  // namespace

void add_steps(Plan& plan, const Banded& problem) {
  if (problem.double_precision)
    return (problem.is_complex ? add_banded<Complex<double>> : add_banded<double>)(plan, problem);
  (problem.is_complex ? add_banded<Complex<float>> : add_banded<float>)(plan, problem);
}

}  // namespace jaxops
