// Chooses how many lines a block takes, how they lie in shared memory, and how many threads it has.
#pragma once

#include "cuda/fft_tables.h"
#include "cuda/line_tile.cuh"
#include "cuda/runtime.h"

namespace jaxops {

template <class T>
struct LineLaunch {
  TileShape<T> shape;
  Grid grid;
};

// `batch` counts real numbers. `narrow` says that one side has 1 real number per access, not 2.
template <class T>
LineLaunch<T> plan_line_launch(const FftTables& tables, int length, const std::vector<Loop>& batch,
                               bool side_by_side, bool narrow) {
  constexpr int64_t kPointBytes = sizeof(Complex<T>), kMaxLines = 512;
  const int64_t kPointsPerThread = knob("K_PPT", 16);
  const int64_t kTargetBytes = knob(side_by_side ? "K_CTILE" : "K_RTILE", side_by_side ? 32 : 16) << 10;
  const int64_t kRunBytes = knob("K_RUN", 128), kRoomyBytes = knob("K_ROOMY", 64) << 10, kMinRunBytes = knob("K_MINRUNB", 32);

  TileShape<T> shape{};
  shape.total_lines = turn_count(batch);
  const int pitch = (length / tables.part_length * tables.part_pitch) | !side_by_side;
  const auto shared_bytes = [&](int64_t lines) {
    return lines * static_cast<int64_t>(sizeof(Offsets) + pitch * kPointBytes);
  };
  const int64_t line_bytes = length * kPointBytes, access = narrow ? sizeof(T) : kPointBytes;
  // Small problems spread over the multiprocessors first.
  const int64_t spread = ceil_div(shape.total_lines, 2 * device_attribute(cudaDevAttrMultiProcessorCount));
  int64_t lines = larger(std::min({kTargetBytes / line_bytes, kMaxLines, spread}), 1);
  if (side_by_side) {
    // Long runs across lines keep DRAM efficient, and room for several blocks keeps it busy.
    lines = std::max({lines, smaller(kRunBytes / access, kRoomyBytes / line_bytes), kMinRunBytes / access});
    const int64_t limit = device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
    while ((int64_t{2} << shape.line_shift) <= lines && (int64_t{1} << shape.line_shift) < shape.total_lines &&
           shared_bytes(int64_t{2} << shape.line_shift) <= limit) {
      ++shape.line_shift;
    }
    lines = int64_t{1} << shape.line_shift;
  }
  shape.lines = static_cast<int>(lines);
  shape.side_by_side = side_by_side;
  shape.line_pitch = side_by_side ? 1 : pitch;
  shape.slot_pitch = side_by_side ? shape.lines : 1;
  shape.part_pitch = tables.part_pitch;
  shape.length = Divisor<int32_t>(length);
  shape.part_length = Divisor<int32_t>(tables.part_length);
  shape.slots = tables.slots;
  shape.batch = LoopNest<int64_t, kMaxBatchAxes>(batch);
  int span = length;
  for (int radix : tables.radices) {
    const bool first = shape.stage_count == 0;
    span /= radix;
    shape.stages[shape.stage_count] = {radix,
                                       first ? tables.part_pitch : span,
                                       Divisor<int32_t>(length / radix),
                                       Divisor<int32_t>(first ? 1 : tables.radices[0]),
                                       Divisor<int32_t>(span),
                                       static_cast<const Complex<T>*>(tables.twiddles[shape.stage_count])};
    ++shape.stage_count;
  }

  // One thread for each butterfly of the first stage, or for a whole number of them.
  const int64_t butterflies = lines * tables.part_length;
  const int64_t turns = larger(kPointsPerThread * tables.part_length / length, ceil_div(butterflies, kMaxLineThreads<T>));
  const int threads = static_cast<int>(round_up(ceil_div(butterflies, turns), 32));
  return {shape, {ceil_div(shape.total_lines, lines), threads, shared_bytes(lines)}};
}

}  // namespace jaxops
