// The kernels for the passes of common/filter/filter.h. In the first and last pass, a block is one
// warp, and each thread filters one partition.
#pragma once

#include <cuda_pipeline.h>

#include "common/filter/first_pass.h"
#include "common/filter/join.h"
#include "common/filter/last_pass.h"
#include "cuda/banded/block_team.cuh"

namespace jaxops::filtering {

// A row has an odd pitch, so that the tile has no bank conflicts in either order of access.
constexpr int kRowPitch = kWarp + 1;

template <class S>
struct WarpLanes {
  using Scalar = S;
  using Rows = filtering::Rows<S, kRowPitch>;
  using WideRows = filtering::Rows<Wide<S>, kRowPitch>;
  static constexpr int kCount = kWarp;

  template <class T>
  struct Each {
    T own;

    __device__ T& operator[](int) { return own; }
    __device__ const T& operator[](int) const { return own; }
  };

  template <class Body>
  __device__ __forceinline__ static void each(Body&& body) {
    body(threadIdx.x);
  }
  __device__ static int64_t largest(Each<int64_t> values) {
    for (int distance = kWarp / 2; distance > 0; distance /= 2)
      values.own = larger(values.own, __shfl_xor_sync(~0u, values.own, distance));
    return values.own;
  }
  template <class T>
  __device__ static T get(const T& element, int) {
    return element;
  }
  template <class T>
  __device__ static void set(T& element, int, const T& value) {
    element = value;
  }
  __device__ static Wide<S> widened(const S& element) { return filtering::widened(element); }

  template <bool Read>
  __device__ __forceinline__ static void move(const Each<S*>& starts, int64_t stride, int64_t first,
                                              int count, int ahead, Rows tile) {
    const auto copy = [](S* in_array, S* in_tile) {
      if constexpr (Read) {
        __pipeline_memcpy_async(in_tile, in_array, sizeof(S));
      } else {
        *in_array = *in_tile;
      }
    };
    __shared__ S* lines[kWarp];
    S* const own = starts.own + first * stride;
    __syncwarp();
    if (stride == 1) {
      // Neighbouring threads move neighbouring samples of one partition.
      lines[threadIdx.x] = own;
      __syncwarp();
      const int bits = count > kWarp / 2 ? 5 : 4, t = threadIdx.x & ((1 << bits) - 1);
      S* const row = &tile[t] - threadIdx.x;
#pragma unroll 8
      for (int lane = threadIdx.x >> bits; lane < kWarp; lane += kWarp >> bits) {
        if (t < count) copy(lines[lane] + t, row + lane);
      }
      if (Read && ahead != 0) asm volatile("prefetch.global.L2 [%0];" ::"l"(own + ahead));
    } else {
#pragma unroll 8
      for (int t = 0; t < count; ++t) copy(own + t * stride, &tile[t]);
    }
    if constexpr (Read) __pipeline_commit(), __pipeline_wait_prior(0);
    __syncwarp();
  }
};

// One block joins a whole line, or the line's join is spread over four launches. In two of those,
// each block takes a chunk of the line's partitions.
enum class JoinStage { kWhole, kPowers, kUpInChunks, kAcrossChunks, kDownInChunks };

template <class S>
struct FilterLaunch {
  Job<S> job;
  // The kernels of the first and last pass read the next three fields.
  int tile_size;  // At most kWarp.
  // The blocks' local rows, if those do not fit in shared memory, and otherwise null.
  char* spilled;
  S* checkpoints;
  // The join's kernel reads the remaining fields.
  JoinStage stage;
  int chunk_levels;        // A chunk has 2^chunk_levels partitions.
  bool has_shared_powers;  // Whether the matrix's powers are raised in shared memory.
};

// Spare lanes repeat the last line, and share its checkpoints. Otherwise those of one long line
// would be many times its size.
template <class S>
__host__ __device__ int checkpoint_pitch(const Job<S>& job) {
  return job.partitions.count ? kWarp : smaller(job.lines, kWarp);
}

// Returns a block's `count` local rows, which follow its tile unless they are spilled.
template <class R, class S>
__device__ R local_rows(const FilterLaunch<S>& launch, R tile, int64_t count) {
  if (!launch.spilled) return tile + launch.tile_size;
  return R{reinterpret_cast<typename R::Element*>(launch.spilled) + threadIdx.x} +
         blockIdx.x * count;
}

template <class S>
__global__ void __launch_bounds__(kWarp)
    first_pass_kernel(const __grid_constant__ FilterLaunch<S> launch) {
  using Lanes = WarpLanes<S>;
  extern __shared__ __align__(16) char shared[];
  const Job<S>& job = launch.job;
  const typename Lanes::Rows tile{reinterpret_cast<S*>(shared) + threadIdx.x};
  char* const after_tile = shared + launch.tile_size * kRowPitch * sizeof(S);
  const typename Lanes::WideRows wide_tile{reinterpret_cast<Wide<S>*>(after_tile) + threadIdx.x};
  const auto local = local_rows(launch, wide_tile, FirstPass<Lanes>::local_rows(job));
  const int64_t batches = count_lane_batches(job, kWarp);
  for (int64_t index = blockIdx.x; index < batches; index += gridDim.x) {
    const LaneBatch<Lanes> batch(job, index, launch.tile_size, tile);
    FirstPass<Lanes>(batch, wide_tile, local).run();
  }
}

template <class S, bool IsGradient>
__global__ void __launch_bounds__(kWarp)
    last_pass_kernel(const __grid_constant__ FilterLaunch<S> launch) {
  using Lanes = WarpLanes<S>;
  extern __shared__ __align__(16) char shared[];
  const Job<S>& job = launch.job;
  const RowCounts rows = count_rows(job, launch.tile_size);
  const typename Lanes::Rows tile{reinterpret_cast<S*>(shared) + threadIdx.x};
  const auto local = local_rows(launch, tile, rows.local);
  const int pitch = checkpoint_pitch(job);
  S* const checkpoints =
      launch.checkpoints + blockIdx.x * rows.checkpoints * pitch + smaller(threadIdx.x, pitch - 1);
  const int64_t batches = count_lane_batches(job, kWarp);
  for (int64_t index = blockIdx.x; index < batches; index += gridDim.x) {
    const LaneBatch<Lanes> batch(job, index, launch.tile_size, tile);
    if (!batch.is_needed()) continue;
    const LastPass<Lanes> pass(batch, local);
    if constexpr (IsGradient) {
      pass.differentiate(checkpoints, pitch);
    } else {
      pass.filter();
    }
  }
}

// The grid has the same number of blocks for each line.
template <class S>
__global__ void __launch_bounds__(cuda_tuning::kMaxJoinThreads)
    join_kernel(const __grid_constant__ FilterLaunch<S> launch) {
  extern __shared__ __align__(16) char shared[];
  const Job<S>& job = launch.job;
  const int chunks = gridDim.x / job.lines, line = blockIdx.x / chunks;
  Wide<S>* const powers =
      launch.has_shared_powers ? reinterpret_cast<Wide<S>*>(shared) : job.powers(line);
  const Join<BlockTeam, S> join(job, line, powers);
  const JoinStage stage = launch.stage;
  if (stage == JoinStage::kWhole || stage == JoinStage::kPowers) join.raise_powers();
  if (stage == JoinStage::kPowers) {
    if (launch.has_shared_powers)
      BlockTeam::each(job.powers_size(), [&](int i) { job.powers(line)[i] = powers[i]; });
    return;
  }
  Range levels{stage == JoinStage::kAcrossChunks ? launch.chunk_levels : 0, job.join_levels()};
  Range partitions{0, job.partitions.count};
  if (stage == JoinStage::kUpInChunks || stage == JoinStage::kDownInChunks) {
    const int64_t size = int64_t{1} << launch.chunk_levels, first = blockIdx.x % chunks * size;
    levels.end = launch.chunk_levels, partitions = {first, smaller(first + size, partitions.end)};
  }
  if (stage != JoinStage::kDownInChunks) join.sweep_up(levels, partitions);
  if (stage != JoinStage::kUpInChunks) join.sweep_down(levels, partitions);
}

// Each block adds up the partitions' cotangents of one coefficient of one line.
template <class S>
__global__ void __launch_bounds__(cuda_tuning::kMaxJoinThreads)
    sum_kernel(const __grid_constant__ FilterLaunch<S> launch) {
  __shared__ S sums[cuda_tuning::kMaxJoinThreads];
  const Job<S>& job = launch.job;
  const int64_t line = blockIdx.x / job.coefficient_count(), count = job.partitions.count + 1;
  const int coefficient = blockIdx.x % job.coefficient_count();
  const S* const partial = job.partial_sums(line) + coefficient * count;
  S sum{};
#pragma unroll 8
  for (int64_t i = threadIdx.x; i < count; i += blockDim.x) sum = sum + partial[i];
  for (int half = blockDim.x / 2; half > 0; half /= 2) {
    if (threadIdx.x >= half && threadIdx.x < 2 * half) sums[threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.x < half) sum = sum + sums[threadIdx.x + half];
  }
  if (threadIdx.x == 0) job.start(job.coefficient_cotangents, line)[coefficient * job.inner] = sum;
}

}  // namespace jaxops::filtering
