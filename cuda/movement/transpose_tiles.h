#pragma once

#include "common/movement/transpose.h"
#include "cuda/runtime/plan.h"

namespace jaxops {

void add_tiled_transpose(Plan& plan, const Transpose& problem, TransposePlan tiling);

}  // namespace jaxops
