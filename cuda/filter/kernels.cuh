// The kernels for the passes of common/filter/filter.h. In the first and last pass, a block is one
// warp, and each thread filters one partition.
#pragma once

#include <cuda_pipeline.h>

#include "common/filter/join.h"
#include "common/filter/lane_batch.h"
#include "cuda/banded/block_team.cuh"

namespace jaxops::filtering {

// A row has an odd pitch, so that the tile has no bank conflicts in either order of access.
constexpr int kRowPitch = kWarp + 1;

template <class S>
struct WarpLanes {
  using Scalar = S;
  using Rows = filtering::Rows<S, kRowPitch>;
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
  __device__ static S get(const S& element, int) { return element; }
  __device__ static void set(S& element, int, const S& value) { element = value; }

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

template <class S>
struct FilterLaunch {
  Job<S> job;
  int tile_size;  // At most kWarp.
  // The blocks' local rows, if those do not fit in shared memory, and otherwise null.
  S* spilled;
  S* checkpoints;
  bool joins_in_shared_memory;  // Whether the powers of a transition matrix fit there.
};

// Spare lanes repeat the last line, and share its checkpoints. Otherwise those of one long line
// would be many times its size.
template <class S>
__host__ __device__ int checkpoint_pitch(const Job<S>& job) {
  return job.partitions.count ? kWarp : smaller(job.lines, kWarp);
}

enum class Pass { kFirst, kFilter, kGradient };

template <class S, Pass P>
__global__ void __launch_bounds__(kWarp)
    pass_kernel(const __grid_constant__ FilterLaunch<S> launch) {
  using Lanes = WarpLanes<S>;
  extern __shared__ __align__(16) char shared[];
  const Job<S>& job = launch.job;
  const RowCounts rows = count_rows(job, launch.tile_size);
  const typename Lanes::Rows tile{reinterpret_cast<S*>(shared) + threadIdx.x};
  const auto local =
      launch.spilled ? typename Lanes::Rows{launch.spilled + threadIdx.x} + blockIdx.x * rows.local
                     : tile + launch.tile_size;
  const int pitch = checkpoint_pitch(job);
  S* const checkpoints =
      launch.checkpoints + blockIdx.x * rows.checkpoints * pitch + smaller(threadIdx.x, pitch - 1);
  const int64_t batches = count_lane_batches(job, kWarp);
  for (int64_t index = blockIdx.x; index < batches; index += gridDim.x) {
    const LaneBatch<Lanes> batch(job, index, launch.tile_size, tile, local);
    if (!batch.is_needed()) continue;
    if constexpr (P == Pass::kFirst) batch.find_ends();
    if constexpr (P == Pass::kFilter) batch.filter();
    if constexpr (P == Pass::kGradient) batch.differentiate(checkpoints, pitch);
  }
}

// Each block joins one line.
template <class S>
__global__ void __launch_bounds__(cuda_tuning::kMaxJoinThreads)
    join_kernel(const __grid_constant__ FilterLaunch<S> launch) {
  extern __shared__ __align__(16) char shared[];
  Wide<S>* const powers = launch.joins_in_shared_memory ? reinterpret_cast<Wide<S>*>(shared)
                                                        : launch.job.powers(blockIdx.x);
  Join<BlockTeam, S>(launch.job, blockIdx.x, powers).run();
}

// Each block is a warp that adds up the partitions' cotangents of one coefficient of one line.
template <class S>
__global__ void __launch_bounds__(kWarp)
    sum_kernel(const __grid_constant__ FilterLaunch<S> launch) {
  __shared__ S sums[kWarp];
  const Job<S>& job = launch.job;
  const int64_t line = blockIdx.x / job.coefficient_count(), count = job.partitions.count + 1;
  const int coefficient = blockIdx.x % job.coefficient_count();
  const S* const partial = job.partial_sums(line) + coefficient * count;
  S sum{};
#pragma unroll 8
  for (int64_t i = threadIdx.x; i < count; i += kWarp) sum = sum + partial[i];
  sums[threadIdx.x] = sum;
  __syncwarp();
  if (threadIdx.x > 0) return;
  for (int i = 1; i < kWarp; ++i) sum = sum + sums[i];
  job.start(job.coefficient_cotangents, line)[coefficient * job.inner] = sum;
}

}  // namespace jaxops::filtering
