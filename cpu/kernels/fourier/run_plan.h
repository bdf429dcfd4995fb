// Plans a Fourier, cosine or sine transform and runs its passes.
//
// Usually all workers share each pass. But a batch of small transforms over several axes is cut
// into groups of slices, and one worker takes a group through all its passes while it is in cache.
// In a larger transform, two passes that both stay within planes are run in the same way, plane by
// plane.
#pragma once

#include <array>
#include <functional>

#include "cpu/kernels/fourier/axis_pass.h"

namespace jaxops::JAXOPS_ISA {

template <class T>
struct PassPreparer {
  std::function<PreparedPass<T>(const FftPass&, const Threads&)> prepare;
  // Any values besides the Fft that the prepared passes depend on. They are part of the plan
  // cache's key.
  std::array<double, 6> settings = {};
};

template <class T>
void run_plan(const Fft& problem, const Threads& threads, const PassPreparer<T>& preparer);

}  // namespace jaxops::JAXOPS_ISA
