#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#ifdef __CUDACC__
#define JAXOPS_HOST_DEVICE __host__ __device__
#else
#define JAXOPS_HOST_DEVICE
#endif

namespace jaxops {

using std::int64_t;
using std::size_t;
using Shape = std::vector<int64_t>;

// Every axis that survives merging has two or more elements, so no array in memory has more.
constexpr int kMaxMergedAxes = 44;

JAXOPS_HOST_DEVICE constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
JAXOPS_HOST_DEVICE constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }
JAXOPS_HOST_DEVICE constexpr int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
JAXOPS_HOST_DEVICE constexpr int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }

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

struct Range {
  int64_t begin, end;
};

// One loop of a kernel: how often it runs, and how far each turn moves in the input and output.
struct Loop {
  int64_t size, in_stride, out_stride;
};

// Adds `loop` around `loops` (innermost first), merging it with its neighbour where it can.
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

inline int64_t turn_count(const std::vector<Loop>& loops) {
  int64_t count = 1;
  for (const Loop& loop : loops) count *= loop.size;
  return count;
}

inline std::vector<Loop> scaled(std::vector<Loop> loops, int64_t in_factor, int64_t out_factor) {
  for (Loop& loop : loops)
    loop = {loop.size, loop.in_stride * in_factor, loop.out_stride * out_factor};
  return loops;
}

struct Offsets {
  int64_t in, out;
};

inline Offsets offsets_at(const std::vector<Loop>& loops, int64_t turn) {
  Offsets offsets{0, 0};
  for (const Loop& loop : loops) {
    offsets.in += turn % loop.size * loop.in_stride;
    offsets.out += turn % loop.size * loop.out_stride;
    turn /= loop.size;
  }
  return offsets;
}

}  // namespace jaxops
