// The narrow kernel, for a sweep whose widths are known at compile time. A block takes 32 lines.
// Its first warp runs their steps, with each line's state in a thread's registers. The other warps
// meanwhile fetch the next segment and store the previous one, which takes several times as many
// instructions.
#pragma once

#include "cuda/banded/launch.cuh"
#include "cuda/tuning.h"

namespace jaxops {

constexpr int kNarrowStepPitch = kWarp + 1, kMaxNarrowStreams = 16;

// The addresses that the fetching and storing warps need, computed once into shared memory.
template <class E>
struct NarrowBlock {
  struct Stream {
    int64_t first, step;
    Range steps;
    int array;
  };

  E* starts[4][kWarp];
  Stream streams[kMaxNarrowStreams];  // The input streams come first, and then the outputs.
  int lines;

  __device__ static NarrowBlock& get() {
    __shared__ NarrowBlock block;
    return block;
  }

  __device__ __noinline__ static void prepare(const SweepLaunch& launch, const Buffers& buffers) {
    NarrowBlock& block = get();
    const int64_t first = int64_t{blockIdx.x} * kWarp;
    const int lines = smaller(kWarp, launch.lines.count - first), thread = threadIdx.x;
    if (thread == 0) block.lines = lines;
    if (thread < lines) {
      const BandedLines::Starts offsets = launch.lines.starts(first + thread);
      for (int i = 0; i < 3; ++i)
        block.starts[i][thread] = reinterpret_cast<E*>(buffers.pointers[i]) + offsets.of[i];
      block.starts[3][thread] = reinterpret_cast<E*>(buffers[Buffer::kWork]) +
                                first * launch.work_size +
                                thread * (launch.is_work_side_by_side ? 1 : launch.work_size);
    }
    for (int i = 0, s = thread - kWarp; i <= kMaxSweepInputs && s >= 0; ++i) {
      const Streams& group = i < kMaxSweepInputs ? launch.sweep.in[i] : launch.sweep.out;
      const int64_t scale =
          group.array == BandedArray::kWork && launch.is_work_side_by_side ? lines : 1;
      if (s < group.count) {
        block.streams[thread - kWarp] = {(group.first + s * group.pitch) * scale,
                                         group.step * scale, group.steps(s),
                                         static_cast<int>(group.array)};
      }
      s -= group.count;
    }
  }

  // Copies one segment of one stream into the tile if `Read`, and otherwise out of it. One warp
  // calls this, and its neighbouring threads take neighbours in global memory.
  template <bool Read>
  __device__ __noinline__ static void move(int number, int64_t first_step, int bits,
                                           int tile_offset) {
    extern __shared__ __align__(16) char shared[];
    const NarrowBlock& block = get();
    const Stream stream = block.streams[number];
    E* const tile = reinterpret_cast<E*>(shared) + tile_offset;
    const int lane = threadIdx.x % kWarp, steps = 1 << bits, lines = block.lines;
    const int begin = larger(smaller(stream.steps.begin - first_step, steps), 0);
    const int end = larger(smaller(stream.steps.end - first_step, steps), 0);
    const int64_t first = stream.first + first_step * stream.step;
    const auto copy = [](E* in_array, E* in_tile) {
      if constexpr (Read) {
        __pipeline_memcpy_async(in_tile, in_array, sizeof(E));
      } else {
        *in_array = *in_tile;
      }
    };
    for (int t = 0; Read && end - begin < steps && t < steps; ++t) {
      if (t < begin || t >= end) tile[t * kNarrowStepPitch + lane] = E{};
    }
    if (stream.step != 1 && stream.step != -1) {
      if (lane >= lines) return;
      E* in_array = block.starts[stream.array][lane] + (first + begin * stream.step);
#pragma unroll 8
      for (int t = begin; t < end; ++t, in_array += stream.step)
        copy(in_array, tile + t * kNarrowStepPitch + lane);
    } else if (const int t = lane & (steps - 1); t >= begin && t < end) {
      const int64_t offset = first + t * stream.step;
      const int pace = kWarp >> bits;
      for (int batch = lane >> bits; batch < lines; batch += 8 * pace) {
        // The start addresses of eight lines are loaded together, before the first copy needs one.
        E* starts[8];
#pragma unroll
        for (int i = 0; i < 8; ++i)
          starts[i] = block.starts[stream.array][(batch + i * pace) % kWarp];
#pragma unroll
        for (int i = 0, line = batch; i < 8; ++i, line += pace) {
          if (line < lines) copy(starts[i] + offset, tile + t * kNarrowStepPitch + line);
        }
      }
    }
  }
};

template <class Algorithm, class W, class E>
__global__ void __launch_bounds__(cuda_tuning::kMaxNarrowBandedWarps* kWarp)
    narrow_kernel(const __grid_constant__ SweepLaunch launch,
                  const __grid_constant__ Buffers buffers) {
  using Block = NarrowBlock<E>;
  extern __shared__ __align__(16) char shared[];
  Block::prepare(launch, buffers);
  __syncthreads();
  constexpr int kSize = banded::kFixedStateSize<Algorithm, W>;
  E state[kSize];
#pragma unroll
  for (int i = 0; i < kSize; ++i)
    state[i] = banded::first_state<Algorithm, E>({W::lower, W::width, W::columns}, i);

  const int bits = launch.segment_bits, segment = 1 << bits, inputs = launch.sweep.inputs();
  const int size = launch.inputs_size() + launch.output_size(),
            streams = inputs + launch.sweep.out.count;
  const int64_t steps = launch.sweep.steps;
  // The first warp computes in one tile, while the others fill and empty the tile at `moved`.
  int moved = 0;
  for (int64_t first = -segment; first < steps + segment; first += segment, moved = size - moved) {
    if (threadIdx.x >= kWarp) {
      for (int s = threadIdx.x / kWarp - 1; s < streams; s += blockDim.x / kWarp - 1) {
        const int offset = moved + s * launch.stream_pitch;
        if (s < inputs && first + segment < steps)
          Block::template move<true>(s, first + segment, bits, offset);
        if (s >= inputs && first > 0) Block::template move<false>(s, first - segment, bits, offset);
      }
      __pipeline_commit();
      __pipeline_wait_prior(0);
    } else if (first >= 0 && threadIdx.x < Block::get().lines) {
      E* tile = reinterpret_cast<E*>(shared) + (size - moved) + threadIdx.x;
#pragma unroll 2
      for (int left = smaller(segment, steps - first); left > 0; --left, tile += kNarrowStepPitch) {
        E next[kSize] = {};
        launch.with_cursors(tile, tile + launch.inputs_size(), [&](const auto* in, auto out) {
          Algorithm::template step<banded::Alone<true>>(W{}, state, next, in, out);
        });
#pragma unroll
        for (int i = 0; i < kSize; ++i) state[i] = next[i];
      }
    }
    __syncthreads();
  }
  if (threadIdx.x < Block::get().lines)
    launch.clear_corners(Block::get().starts[2][threadIdx.x], 0, 1);
}

}  // namespace jaxops
