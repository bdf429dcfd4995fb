#pragma once

#include <vector>

#include "common/math/integers.h"

namespace jaxops {

using Shape = std::vector<int64_t>;

// Workspace starts on a boundary that suits cuFFT, and the cache lines of every device.
constexpr int64_t kWorkAlignment = 256;

// The most axes that remain after unit axes are dropped and neighbours merged. Each of them has two
// or more elements, so an array with more axes would not fit in memory.
constexpr int kMaxMergedAxes = 44;

inline int64_t product(const Shape& shape) {
  int64_t result = 1;
  for (int64_t size : shape) result *= size;
  return result;
}

inline Shape row_major_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

// One loop of a kernel: how often it runs, and how far each iteration moves in the input and
// output.
struct Loop {
  int64_t size, in_stride, out_stride;
};

// Adds `loop` around `loops`, which are listed innermost first. The new loop is merged with the
// outermost one if it continues that loop in both arrays.
inline void add_outer_loop(std::vector<Loop>& loops, const Loop& loop) {
  if (loop.size == 1) return;
  if (!loops.empty()) {
    Loop& inner = loops.back();
    if (loop.in_stride == inner.in_stride * inner.size &&
        loop.out_stride == inner.out_stride * inner.size) {
      inner.size *= loop.size;
      return;
    }
  }
  loops.push_back(loop);
}

inline int64_t iteration_count(const std::vector<Loop>& loops) {
  int64_t count = 1;
  for (const Loop& loop : loops) count *= loop.size;
  return count;
}

inline std::vector<Loop> scaled(std::vector<Loop> loops, int64_t in_factor, int64_t out_factor) {
  for (Loop& loop : loops)
    loop = {loop.size, loop.in_stride * in_factor, loop.out_stride * out_factor};
  return loops;
}

inline Offsets offsets_at(const std::vector<Loop>& loops, int64_t iteration) {
  Offsets offsets{0, 0};
  for (const Loop& loop : loops) {
    offsets.in += iteration % loop.size * loop.in_stride;
    offsets.out += iteration % loop.size * loop.out_stride;
    iteration /= loop.size;
  }
  return offsets;
}

}  // namespace jaxops
