// Passes whose first stage reads the array and whose last stage writes it, with no buffer of lines
// between. They serve whole lines that are contiguous (rows) or that lie side by side (columns).
#pragma once

#include "cpu/kernels/fourier/axis_pass.h"

namespace jaxops::JAXOPS_ISA {

// Returns false, having done nothing, if the pass is not of that kind or is faster through buffers.
template <class T>
bool run_directly(const AxisPass<T>& pass, bool inverse);

}  // namespace jaxops::JAXOPS_ISA
