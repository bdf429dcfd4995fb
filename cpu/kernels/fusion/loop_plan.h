// Turns a pointwise loop into micro-ops, and assigns each of its values storage in the worker's
// memory:
//
//   | buffers | workspace of the transforms | constants and registers |
//                                            ^ Storage offsets count from here
//
// With one line in each lane, the buffers hold vectors too. A value that is loaded from a buffer or
// stored to one then aliases that buffer, and needs no copy.
#pragma once

#include <map>

#include "cpu/kernels/fusion/micro_op.h"

namespace jaxops::JAXOPS_ISA {

// The allocation state of a worker's memory, which all pointwise loops of one kernel share.
struct LoopMemory {
  bool has_line_in_each_lane;
  // The offset of the first buffer and the distance between buffers, in vectors. They are used only
  // with one line in each lane.
  int64_t first_buffer, buffer_pitch;
  int64_t vectors = 0;  // The vectors allocated to constants and registers so far.
  // Maps the bits of each constant, in the kernel's width, to its offset.
  std::map<int64_t, int64_t> constants = {};
  // The offsets of the registers, each of which holds one block of a value.
  std::vector<int64_t> registers = {};
};

// The array or buffer access of a load or store micro-op, from which its Place is computed for each
// set of lines.
struct MemoryOperand {
  Addresses access;
  int64_t scalar_bytes, array_size;
};

template <class T>
struct LoopPlan {
  int64_t count;
  std::vector<MemoryOperand> memory_operands;
  // The micro-ops whose results are the same all along the line, which run before the first block.
  std::vector<MicroOp<T>> once;
  std::vector<MicroOp<T>> each_block;
};

template <class T>
LoopPlan<T> plan_loop(const LoopPhase& loop, const Section& section, LoopMemory& memory);

}  // namespace jaxops::JAXOPS_ISA
