// A direct pass has no buffer of lines: its first stage reads the array and its last stage writes
// it. It serves lines that are neither cropped nor padded, and that are contiguous (rows) or lie
// side by side (columns).
#pragma once

#include "cpu/kernels/fourier/axis_pass.h"

namespace jaxops::JAXOPS_ISA {

// Returns the direct form of the pass, or an empty function if it has none or is faster through
// buffers.
template <class T>
PreparedPass<T> prepare_direct(const FftPass& planned, bool inverse, const Threads& threads);

}  // namespace jaxops::JAXOPS_ISA
