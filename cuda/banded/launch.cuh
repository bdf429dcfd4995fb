// What both kernels of a sweep are given. They take its steps a segment at a time, through tiles
// that are [stream][step][line], with odd pitches so that no way through them has bank conflicts.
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
  bool is_work_side_by_side;  // For the lines of a warp, which all sweeps must then share.
  int segment_bits;           // A segment has this power of two of steps.
  int stream_pitch;

  __host__ __device__ int inputs_size() const { return sweep.inputs() * stream_pitch; }
  __host__ __device__ int output_size() const { return sweep.out.count * stream_pitch; }

  // Calls step(inputs, output) with the cursors for the elements that start at those places.
  template <class E, class Step>
  __device__ __forceinline__ void with_cursors(E* inputs, E* output, Step&& step) const {
    const int second = sweep.in[0].count * stream_pitch,
              third = second + sweep.in[1].count * stream_pitch;
    const banded::Cursor<E, int> in[] = {
        {inputs, stream_pitch}, {inputs + second, stream_pitch}, {inputs + third, stream_pitch}};
    step(in, banded::Cursor<E, int>{output, stream_pitch});
  }

  template <class E>
  __device__ void clear_corners(E* output, int thread, int threads) const {
    for (int s = 1; sweep.out.is_skewed && s < sweep.out.count; ++s) {
      for (int i = thread; i < s; i += threads)
        output[sweep.corner + s * sweep.corner_pitch + i] = E{};
    }
  }
};

}  // namespace jaxops
