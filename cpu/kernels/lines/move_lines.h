// Moves lines between an array and buffers, where each line has its own lane (see lane_batch.h).
// The method depends on how the lines lie in the array:
//
//   contiguous       a0 a1 a2 .. b0 b1 b2 ..     square blocks are transposed in registers
//   side by side     a0 b0 c0 .. a1 b1 c1 ..     whole vectors are copied
//   anything else                                points are moved one by one
//
// Each function serves both directions: it reads the array if `Read`, and writes it otherwise.
#pragma once

#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {

// The addresses of a lane batch's lines in one array. Distances count real numbers.
template <class T, int Lanes>
struct LineAddresses {
  int buffers;
  int width;       // The real numbers in a point: 1 for real points and 2 for complex ones.
  int64_t points;  // The number of points in each line.
  int64_t stride;  // The distance between a line's points.
  T* lines[cpu_tuning::kMaxLaneBatchBuffers][Lanes];
  bool has_next = true;  // Whether the lines that follow these are worth prefetching.

  bool side_by_side(int buffer) const {
    for (int lane = 1; lane < Lanes; ++lane) {
      if (lines[buffer][lane] != lines[buffer][0] + lane * width) return false;
    }
    return true;
  }
};

// Moves the lines between the array and the buffers, where data[i] is the start of buffer i.
template <bool Read, class T, int Lanes>
void move_lines(const LineAddresses<T, Lanes>& array, T* const* data);

// Zeroes the points of each line from `array.points` up to `end`.
template <class T, int Lanes>
void clear_tail(const LineAddresses<T, Lanes>& array, int64_t end);

}  // namespace jaxops::JAXOPS_ISA
