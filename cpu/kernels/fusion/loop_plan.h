// Turns a map into actions, and gives each of its values a home in the worker's memory:
//
//   | buffers | workspace of the transforms | constants and registers |
//                                            ^ homes count from here
//
// With a line in each lane, the buffers are vectors too. Values are then read where they lie in a
// buffer, and made where they belong in one.
#pragma once

#include <map>

#include "cpu/kernels/fusion/micro_op.h"

namespace jaxops::JAXOPS_ISA {

// What the maps of one kernel share.
struct LoopMemory {
  bool has_line_in_each_lane;
  int64_t first_buffer, buffer_pitch;         // In vectors, if there is a line in each lane.
  int64_t vectors = 0;                        // Taken by constants and registers so far.
  std::map<int64_t, int64_t> constants = {};  // Their offsets, by their bits as doubles.
  std::vector<int64_t> registers = {};        // The offsets of those that hold a block.
};

// A load or store that needs a Place.
struct MemoryOperand {
  Addresses access;
  int64_t scalar_bytes;
};

template <class T>
struct LoopPlan {
  int64_t count;
  std::vector<MemoryOperand> memory_operands;
  std::vector<MicroOp<T>> once;  // Those whose values are the same all along the line.
  std::vector<MicroOp<T>> each_block;
};

template <class T>
LoopPlan<T> plan_loop(const LoopPhase& loop, const Program& program, LoopMemory& memory);

}  // namespace jaxops::JAXOPS_ISA
