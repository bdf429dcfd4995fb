// The parameters that the narrow and the wide kernel of a sweep share. Both take the sweep's steps
// a segment at a time, through tiles that are indexed [stream][step][line]. The tiles' pitches are
// odd, so that no order of access has bank conflicts.
#pragma once

#include <cuda_pipeline.h>

#include "common/banded/algorithms.h"
#include "cuda/device/buffers.cuh"
#include "cuda/tuning.h"

namespace jaxops {

struct SweepLaunch {
  Sweep sweep;
  BandedLines lines;
  int64_t work_size;
  // Whether a warp's lines are interleaved in workspace. All sweeps of a call must agree on this.
  bool is_work_side_by_side;
  int segment_bits;  // A segment has 2^segment_bits steps.
  int stream_pitch;

  __host__ __device__ int inputs_size() const { return sweep.inputs() * stream_pitch; }
  __host__ __device__ int output_size() const { return sweep.out.count * stream_pitch; }

  // Calls step(input cursors, output cursor) for one step, whose first input and output elements in
  // the tiles are at `inputs` and `output`.
  template <class E, class Step>
  __device__ __forceinline__ void with_cursors(E* inputs, E* output, Step&& step) const {
    const int second = sweep.in[0].count * stream_pitch,
              third = second + sweep.in[1].count * stream_pitch;
    const banded::Cursor<E, int> in[] = {
        {inputs, stream_pitch}, {inputs + second, stream_pitch}, {inputs + third, stream_pitch}};
    step(in, banded::Cursor<E, int>{output, stream_pitch});
  }

  // Zeroes the unused corners of a packed band in the output, which the sweep never writes.
  template <class E>
  __device__ void clear_corners(E* output, int thread, int threads) const {
    for (int s = 1; sweep.out.is_skewed && s < sweep.out.count; ++s) {
      for (int i = thread; i < s; i += threads)
        output[sweep.corner + s * sweep.corner_pitch + i] = E{};
    }
  }
};

}  // namespace jaxops
