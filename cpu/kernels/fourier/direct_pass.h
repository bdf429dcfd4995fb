// Passes whose first stage reads the array and whose last stage writes it, with no buffer of lines
// between. They serve whole lines that are contiguous (rows) or that lie side by side (columns).
#pragma once

#include "cpu/kernels/fourier/axis_pass.h"

namespace jaxops::JAXOPS_ISA {

// Empty if the pass is not of that kind, or is faster through buffers.
template <class T>
PreparedPass<T> prepare_direct(const FftPass& planned, bool inverse, const Threads& threads);

}  // namespace jaxops::JAXOPS_ISA
