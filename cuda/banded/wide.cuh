// The wide kernel, for a sweep of any widths. A block takes one line, and its threads share the
// work of each step.
#pragma once

#include "cuda/banded/block_team.cuh"
#include "cuda/banded/launch.cuh"
#include "cuda/tuning.h"

namespace jaxops {

struct WideLaunch : SweepLaunch {
  int state_size;
  // The workspace for the blocks' states and tiles, if they do not fit in shared memory.
  Address spill;

  // Returns the number of elements that a block needs: the old and the new state, a tile of
  // outputs, and two tiles of inputs, so that one fills while the other is in use.
  __host__ __device__ int64_t block_size() const {
    return 2 * (int64_t{state_size} + inputs_size()) + output_size();
  }
};

// Copies a segment of the streams into the tile if `Read`, and otherwise out of it. Reads are
// asynchronous if the tile is in shared memory.
template <bool Read, bool Shared, class E>
__device__ __noinline__ void move_segment(const Streams streams, E* line, int64_t first_step,
                                          int bits, E* tile) {
  BlockTeam::each(streams.count << bits, [&](int item) {
    const int s = item >> bits, t = item & ((1 << bits) - 1);
    const int64_t step = first_step + t;
    const bool exists = step >= streams.steps(s).begin && step < streams.steps(s).end;
    E *const in_array = line + (streams.first + s * streams.pitch + step * streams.step),
             *const in_tile = tile + item + s;
    if (!Read) {
      if (exists) *in_array = *in_tile;
    } else if (Shared && exists) {
      __pipeline_memcpy_async(in_tile, in_array, sizeof(E));
    } else {
      *in_tile = exists ? *in_array : E{};
    }
  });
}

template <class Algorithm, bool Shared, class E>
__global__ void __launch_bounds__(cuda_tuning::kMaxWideBandedWarps* kWarp)
    wide_kernel(const __grid_constant__ WideLaunch launch,
                const __grid_constant__ Buffers buffers) {
  extern __shared__ __align__(16) char shared[];
  __shared__ E* starts[4];
  const Sweep& sweep = launch.sweep;
  if (threadIdx.x == 0) {
    const BandedLines::Starts offsets = launch.lines.starts(blockIdx.x);
    for (int i = 0; i < 3; ++i)
      starts[i] = reinterpret_cast<E*>(buffers.pointers[i]) + offsets.of[i];
    starts[3] = reinterpret_cast<E*>(buffers[Buffer::kWork]) + blockIdx.x * launch.work_size;
  }
  E* const states =
      Shared ? reinterpret_cast<E*>(shared)
             : reinterpret_cast<E*>(buffers[launch.spill]) + blockIdx.x * launch.block_size();
  const int size = launch.state_size, bits = launch.segment_bits, segment = 1 << bits,
            inputs = launch.inputs_size();
  BlockTeam::each(size, [&](int i) {
    states[i] = banded::first_state<Algorithm, E>(sweep.widths, i), states[size + i] = E{};
  });
  E *const tiles = states + size + size, *const output = tiles + 2 * inputs;
  const auto fetch = [&](int64_t first, E* tile) {
    for (const Streams& group : sweep.in) {
      if (group.count > 0)
        move_segment<true, Shared>(group, starts[static_cast<int>(group.array)], first, bits, tile);
      tile += group.count * launch.stream_pitch;
    }
    __pipeline_commit();
  };
  __syncthreads();
  fetch(0, tiles);
  int current = 0, old = 0;
  for (int64_t first = 0; first < sweep.steps; first += segment, current = inputs - current) {
    __pipeline_wait_prior(0);
    __syncthreads();
    if (first + segment < sweep.steps) fetch(first + segment, tiles + inputs - current);
#pragma unroll 1
    for (int t = 0, count = smaller(segment, sweep.steps - first); t < count;
         ++t, old = size - old) {
      launch.with_cursors(tiles + current + t, output + t, [&](const auto* in, auto out) {
        Algorithm::template step<BlockTeam>(sweep.widths, states + old, states + (size - old), in,
                                            out);
      });
    }
    __syncthreads();
    move_segment<false, Shared>(sweep.out, starts[static_cast<int>(sweep.out.array)], first, bits,
                                output);
  }
  launch.clear_corners(starts[2], threadIdx.x, blockDim.x);
}

}  // namespace jaxops
