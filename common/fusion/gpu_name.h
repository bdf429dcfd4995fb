// Names a fused GPU kernel after what it does, so that a profile tells kernels apart.
#pragma once

#include <string>

#include "common/fusion/program.h"

namespace jaxops {

// Returns a name such as jaxops_rfft1024_multiply_irfft1024_f32. It lists the transforms,
// reductions and overlap-adds in order, with the main arithmetic around each, and ends in "etc" if
// that list is too long. Then come "planes" for several sections or "columns" for lines that lie
// side by side, and the precision. The size of the batch is left out, so that other batches can
// share the kernel.
std::string gpu_kernel_name(const Program& program, bool side_by_side);

}  // namespace jaxops
