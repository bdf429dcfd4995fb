// Moves lines between an array and buffers, where each line has its own lane (see bundle.h). The
// way depends on how the lines lie in the array:
//
//   contiguous       a0 a1 a2 .. b0 b1 b2 ..     square blocks are transposed in registers
//   side by side     a0 b0 c0 .. a1 b1 c1 ..     whole vectors are copied
//   anything else                                points are moved one by one
//
// Each function serves both directions: from the array if `Read`, and to it otherwise.
#pragma once

#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {

// Where the lines of a bundle lie in one array. Everything counts real numbers.
template <class T, int Lanes>
struct LineAddresses {
  int buffers;
  int width;       // 1 for real points, 2 for complex ones.
  int64_t points;  // Of each line.
  int64_t stride;  // Between points.
  T* lines[cpu_tuning::kMaxLaneBatchBuffers][Lanes];
  bool has_next = true;  // Whether the lines that follow these are worth prefetching.

  bool side_by_side(int buffer) const {
    for (int lane = 1; lane < Lanes; ++lane) {
      if (lines[buffer][lane] != lines[buffer][0] + lane * width) return false;
    }
    return true;
  }
};

// data[i] is the start of buffer i.
template <bool Read, class T, int Lanes>
void move_lines(const LineAddresses<T, Lanes>& array, T* const* data);

// Zeroes the points of each line from `array.points` up to `end`.
template <class T, int Lanes>
void clear_tail(const LineAddresses<T, Lanes>& array, int64_t end);

}  // namespace jaxops::JAXOPS_ISA
