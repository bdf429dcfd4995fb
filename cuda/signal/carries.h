#pragma once

#include "common/math/framing.h"
#include "cuda/runtime/plan.h"

namespace jaxops {

// Returns the step that finishes an overlap-add. Each tile of `tile_lines` frames has left an
// overlap carry in kWork, and the step adds those to the signals in kResult.
Plan::Step carry_adder(const Framing& framing, int tile_lines, bool double_precision);

}  // namespace jaxops
