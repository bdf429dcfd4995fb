// Moves the streams of a sweep between global memory and a block's tile, a segment at a time. A
// tile is [stream][step][line], with odd pitches so that no way through it has bank conflicts.
#pragma once

#include <cuda_pipeline.h>

#include "common/banded/sweep.h"
#include "cuda/device/buffers.cuh"

namespace jaxops {

struct SweepLaunch {
  Sweep sweep;
  BandedLines lines;
  int64_t work_size;
  bool is_work_side_by_side;  // For the lines of a block, which all sweeps must then share.
  int tile_lines;             // Of a block.
  int segment_bits;           // A segment has this power of two of steps.
  int step_pitch, stream_pitch;
  int64_t state_size;
  // If a block's states and tiles do not fit shared memory, this many elements of work space from
  // `spill` on hold them.
  int64_t spilled_size;
  Address spill;

  __host__ __device__ int64_t tile_size(int streams) const {
    return int64_t{streams} * stream_pitch;
  }
  // Inputs have two tiles, so that one fills while the other is in use.
  __host__ __device__ int64_t tiles_size() const {
    return tile_size(2 * sweep.inputs() + sweep.out.count);
  }
};

// The lines of a block.
template <class E>
struct HeldLines {
  E* starts[4][32];
  int count;

  __device__ void locate(const SweepLaunch& launch, const Buffers& buffers, int thread) {
    const int64_t first = int64_t{blockIdx.x} * launch.tile_lines;
    const int lines = smaller(launch.tile_lines, launch.lines.count - first);
    if (thread == 0) count = lines;
    if (thread >= lines) return;
    const BandedLines::Starts offsets = launch.lines.starts(first + thread);
    for (int i = 0; i < 3; ++i)
      starts[i][thread] = reinterpret_cast<E*>(buffers.pointers[i]) + offsets.of[i];
    starts[3][thread] = reinterpret_cast<E*>(buffers[Buffer::kWork]) + first * launch.work_size +
                        thread * (launch.is_work_side_by_side ? 1 : launch.work_size);
  }
};

// Reads are asynchronous if `Shared`. Neighbouring threads take neighbours in global memory.
template <bool Read, bool Shared, class E>
__device__ __noinline__ void move_segment(const SweepLaunch& launch, const Streams& streams,
                                          const HeldLines<E>& held, int64_t first_step, E* tile) {
  const int thread = threadIdx.x, threads = blockDim.x;
  const int bits = launch.segment_bits, steps = 1 << bits, lines = held.count;
  const int step_pitch = launch.step_pitch, stream_pitch = launch.stream_pitch;
  const int64_t scale =
                    streams.array == BandedArray::kWork && launch.is_work_side_by_side ? lines : 1,
                step = streams.step * scale;
  E* const* const starts = held.starts[static_cast<int>(streams.array)];
  const auto move = [](bool exists, E* in_array, E* in_tile) {
    if (!Read) {
      if (exists) *in_array = *in_tile;
    } else if (!exists) {
      *in_tile = E{};
    } else if (Shared) {
      __pipeline_memcpy_async(in_tile, in_array, sizeof(E));
    } else {
      *in_tile = *in_array;
    }
  };
  const auto element = [&](int s) {
    return (streams.first + s * streams.pitch) * scale + first_step * step;
  };
  const auto steps_of = [&](int s) {
    const Range all = streams.steps(s);
    return int2{static_cast<int>(larger(smaller(all.begin - first_step, steps), 0)),
                static_cast<int>(larger(smaller(all.end - first_step, steps), 0))};
  };

  if (launch.tile_lines == 1) {
    for (int item = thread; item < streams.count << bits; item += threads) {
      const int s = item >> bits, t = item & (steps - 1);
      const int2 range = steps_of(s);
      move(t >= range.x && t < range.y, starts[0] + (element(s) + t * step),
           tile + s * stream_pitch + t);
    }
    return;
  }
  const bool side_by_side = step != 1 && step != -1;
  for (int s = 0; s < streams.count; ++s, tile += stream_pitch) {
    const int2 range = steps_of(s);
    if (side_by_side) {
      if (thread >= lines) return;
      E* in_array = starts[thread] + element(s);
#pragma unroll 4
      for (int t = 0; t < steps; ++t, in_array += step)
        move(t >= range.x && t < range.y, in_array, tile + t * step_pitch + thread);
      continue;
    }
    const int t = thread & (steps - 1);
    const int64_t offset = element(s) + t * step;
    const bool exists = t >= range.x && t < range.y;
#pragma unroll 4
    for (int line = thread >> bits; line < lines; line += 32 >> bits)
      move(exists, starts[line] + offset, tile + t * step_pitch + line);
  }
}

}  // namespace jaxops
