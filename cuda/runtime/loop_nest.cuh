// Turns the planners' lists of loops into the LoopNests that kernels take as parameters.
#pragma once

#include "common/base/errors.h"
#include "common/base/sizes.h"
#include "cuda/device/indexing.cuh"

namespace jaxops {

// `stride_of` gives a loop's stride in the form that the nest holds.
template <class Index, int Capacity, class Stride>
auto loop_nest(const std::vector<Loop>& loops, Stride&& stride_of) {
  require(loops.size() <= Capacity, "at most ", Capacity, " axes may stay unmerged, got ",
          loops.size());
  LoopNest<Index, Capacity, decltype(stride_of(Loop{}))> nest;
  for (const Loop& loop : loops)
    nest.levels[nest.rank++] = {Divisor<Index>(loop.size), stride_of(loop)};
  return nest;
}

template <class Index, int Capacity>
LoopNest<Index, Capacity> loop_nest(const std::vector<Loop>& loops) {
  return loop_nest<Index, Capacity>(
      loops, [](const Loop& loop) { return Offsets{loop.in_stride, loop.out_stride}; });
}

// Returns the nest of either the loops' input strides or their output strides, times `unit`.
template <class Index, int Capacity = kMaxBatchAxes>
auto origins_of(const std::vector<Loop>& loops, int64_t Loop::* side, int64_t unit = 1) {
  return loop_nest<Index, Capacity>(loops, [&](const Loop& loop) { return loop.*side * unit; });
}

}  // namespace jaxops
