#pragma once

#include "common/math/framing.h"
#include "cuda/runtime/plan.h"

namespace jaxops {

// The step that adds the carries, in kWork, of tiles of that many frames to the signals in kResult.
Plan::Step carry_adder(const Framing& framing, int tile_lines, bool double_precision);

}  // namespace jaxops
