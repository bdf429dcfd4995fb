// The constants that the CPU kernels' speed depends on. None of them affects what is computed.
#pragma once

#include "common/math/integers.h"

namespace jaxops::cpu_tuning {

// Choosing passes.

// A vector's worth of longer lines overflows L2, so such an axis is split.
constexpr int64_t kMaxCachedLength = 8192;
// Fewer lines do not fill a vector, so their axis is split, which makes many short lines of it.
constexpr int64_t kMinVectorLines = 4;
// Below this length a second pass costs more than the split gains.
constexpr int64_t kMinSplitLength = 4096;

}  // namespace jaxops::cpu_tuning
