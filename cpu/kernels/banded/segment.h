// The kernel that runs a segment of a sweep, which is a range of consecutive steps. The caller has
// already put the segment's elements where its cursors can reach them.
#pragma once

#include "common/banded/numbers.h"
#include "cpu/kernels/simd/simd.h"

namespace jaxops::JAXOPS_ISA {

template <class E>
struct Segment {
  banded::Cursor<E, int64_t> cursors[kMaxSweepInputs + 1];  // The last cursor is the output's.
  int64_t steps[kMaxSweepInputs + 1];  // How far each cursor moves in one step.
  int64_t count;
};

// The compiled functions of one sweep. `E` is a real or complex scalar or vector (see numbers.h).
template <class E>
struct SweepKernel {
  int64_t state_size;
  void (*start)(const Widths& widths, E* state);
  // Runs a segment. `states` holds the current state and room for the next, and the two may be
  // swapped.
  void (*run)(const Widths& widths, const Segment<E>& segment, E* (&states)[2]);
};

template <class E>
SweepKernel<E> kernel_of(const Sweep& sweep, bool guards_range);

}  // namespace jaxops::JAXOPS_ISA
