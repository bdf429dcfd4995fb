// Plans a Fourier, cosine or sine transform and runs its passes.
//
// Usually all workers share each pass. But a batch of small transforms over several axes is cut
// into groups of slices. One worker takes a group through all its passes while it is in cache. In a
// larger transform, two passes that both stay within planes are run in that way, plane by plane.
#pragma once

#include <functional>

#include "cpu/kernels/fourier/axis_pass.h"

namespace jaxops::JAXOPS_ISA {

template <class T>
using RunPass = std::function<void(const AxisPass<T>&)>;

template <class T>
void run_plan(const Fft& problem, const Threads& threads, const RunPass<T>& run_pass);

}  // namespace jaxops::JAXOPS_ISA
