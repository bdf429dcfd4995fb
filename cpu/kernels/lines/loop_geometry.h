// The geometry of lines that a nest of loops lists, such as those along one axis of an array. The
// place of a line is its offset in the input and in the output.
#pragma once

#include <vector>

#include "cpu/kernels/simd/simd.h"

namespace jaxops::JAXOPS_ISA {

// Counts through the loops like an odometer, since dividing for each line would be slow.
class LoopCursor {
 public:
  LoopCursor(const std::vector<Loop>& loops, int64_t line)
      : loops_(loops), offsets_(offsets_at(loops, line)) {
    for (size_t i = 0; i < loops.size(); ++i) {
      iterations_[i] = line % loops[i].size;
      line /= loops[i].size;
    }
  }

  // Gives the next `Lanes` lines. If only `count` are left, the last of them is repeated.
  template <int Lanes>
  JAXOPS_INLINE void take(int64_t count, Offsets (&places)[Lanes]) {
    if (!loops_.empty() && iterations_[0] + Lanes < loops_[0].size) {
      const Loop inner = loops_[0];
      Offsets line = offsets_;
      for (Offsets& place : places) {
        place = line;
        line = {line.in + inner.in_stride, line.out + inner.out_stride};
      }
      offsets_ = line;
      iterations_[0] += Lanes;
      return;
    }
    Offsets line{};
#pragma GCC unroll 1
    for (int lane = 0; lane < Lanes; ++lane) places[lane] = line = lane < count ? next() : line;
  }

 private:
  JAXOPS_INLINE Offsets next() {
    const Offsets current = offsets_;
    for (size_t i = 0; i < loops_.size(); ++i) {
      const int64_t step = ++iterations_[i] < loops_[i].size ? 1 : 1 - loops_[i].size;
      offsets_.in += step * loops_[i].in_stride;
      offsets_.out += step * loops_[i].out_stride;
      if (step == 1) break;
      iterations_[i] = 0;
    }
    return current;
  }

  const std::vector<Loop>& loops_;
  Offsets offsets_;
  int64_t iterations_[kMaxMergedAxes];
};

class LoopGeometry {
 public:
  using Place = Offsets;

  explicit LoopGeometry(const std::vector<Loop>& loops, int64_t wanted_bundle_lines = 1)
      : loops_(loops), wanted_bundle_lines_(wanted_bundle_lines) {}

  int64_t lines() const { return iteration_count(loops_); }
  int64_t wanted_bundle_lines() const { return wanted_bundle_lines_; }
  LoopCursor cursor(int64_t line) const { return {loops_, line}; }

 private:
  const std::vector<Loop>& loops_;
  int64_t wanted_bundle_lines_;
};

}  // namespace jaxops::JAXOPS_ISA
