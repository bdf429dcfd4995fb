// The geometry (see pass.h) of lines that a nest of loops enumerates, such as those along one axis
// of an array. The Place of a line is its offset in the input and in the output.
#pragma once

#include <vector>

#include "cpu/kernels/simd/simd.h"

namespace jaxops::JAXOPS_ISA {

// Counts through the loops like an odometer, since dividing for each line would be slow. Its
// methods are not inlined, because every pass uses them and the build would be slower.
class LoopCursor {
 public:
  [[gnu::noinline]] LoopCursor(const std::vector<Loop>& loops, int64_t line)
      : loops_(loops),
        inner_(loops.empty() ? Loop{1, 0, 0} : loops[0]),
        inner_left_(inner_.size - line % inner_.size),
        line_(offsets_at(loops, line)),
        inner_start_(offsets_at(loops, line - line % inner_.size)) {
    for (size_t i = 1; i < loops.size(); ++i) {
      line /= loops[i - 1].size;
      iterations_[i] = line % loops[i].size;
    }
  }

  // Writes the places of the next `Lanes` lines. If only `count` are left, the last of them is
  // repeated.
  template <int Lanes>
  [[gnu::noinline]] void take(int64_t count, Offsets (&places)[Lanes]) {
    const Loop inner = inner_;
    Offsets line = line_;
    int64_t left = inner_left_;
    if (left >= Lanes) {
      for (Offsets& place : places) {
        place = line;
        line = {line.in + inner.in_stride, line.out + inner.out_stride};
      }
      if ((left -= Lanes) == 0) line = restart_inner(), left = inner.size;
    } else {
#pragma GCC unroll 1
      for (int lane = 0; lane < Lanes; ++lane) {
        places[lane] = line;
        if (lane + 1 >= count) continue;
        line = {line.in + inner.in_stride, line.out + inner.out_stride};
        if (--left == 0) line = restart_inner(), left = inner.size;
      }
    }
    line_ = line;
    inner_left_ = left;
  }

 private:
  // Advances the outer loops, and returns the line at which the innermost one starts again.
  JAXOPS_INLINE Offsets restart_inner() {
    Offsets start = inner_start_;
    for (size_t i = 1; i < loops_.size(); ++i) {
      const Loop loop = loops_[i];
      const int64_t step = ++iterations_[i] < loop.size ? 1 : 1 - loop.size;
      start = {start.in + step * loop.in_stride, start.out + step * loop.out_stride};
      if (step == 1) break;
      iterations_[i] = 0;
    }
    return inner_start_ = start;
  }

  const std::vector<Loop>& loops_;
  const Loop inner_;
  int64_t inner_left_;
  Offsets line_, inner_start_;
  int64_t iterations_[kMaxMergedAxes];  // The current iteration of each outer loop.
};

class LoopGeometry {
 public:
  using Place = Offsets;

  explicit LoopGeometry(const std::vector<Loop>& loops, int64_t wanted_lane_batch_lines = 1)
      : loops_(loops), wanted_lane_batch_lines_(wanted_lane_batch_lines) {}

  int64_t lines() const { return iteration_count(loops_); }
  int64_t wanted_lane_batch_lines() const { return wanted_lane_batch_lines_; }
  LoopCursor cursor(int64_t line) const { return {loops_, line}; }

 private:
  const std::vector<Loop>& loops_;
  int64_t wanted_lane_batch_lines_;
};

}  // namespace jaxops::JAXOPS_ISA
