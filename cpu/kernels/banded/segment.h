// Runs some steps of a sweep, on elements that already lie where its cursors can reach them.
#pragma once

#include "common/banded/numbers.h"
#include "cpu/kernels/simd/simd.h"

namespace jaxops::JAXOPS_ISA {

template <class E>
struct Segment {
  banded::Cursor<E, int64_t> cursors[kMaxSweepInputs + 1];  // The output's is the last.
  int64_t steps[kMaxSweepInputs + 1];                       // Of each cursor.
  int64_t count;
};

// `E` is a number of numbers.h.
template <class E>
struct SweepKernel {
  int64_t state_size;
  void (*start)(const Widths& widths, E* state);
  // `states` are the current one and room for the next, and may change places.
  void (*run)(const Widths& widths, const Segment<E>& segment, E* (&states)[2]);
};

template <class E>
SweepKernel<E> kernel_of(const Sweep& sweep, bool guards_range);

}  // namespace jaxops::JAXOPS_ISA
