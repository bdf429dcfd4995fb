#pragma once

#include "common/fusion/program.h"

namespace jaxops::JAXOPS_ISA {

// Runs a reduce phase on a buffer that is aligned to a vector, and has two vectors of room after
// its points.
template <class T>
void reduce(const ReducePhase& phase, bool has_line_in_each_lane, T* buffer);

}  // namespace jaxops::JAXOPS_ISA
