// A chain runs two passes of a transform as one kernel, so that the intermediate result stays in
// the GPU's L2.
//
// A plane spans the axes of both passes, and the second pass can start on a plane once the first
// has finished it. A stack is the smallest number of planes that both passes cover in whole tiles.
// The kernel works on both passes at once, with the second a few stacks behind:
//
//   first pass    | stack 0 | stack 1 | stack 2 | stack 3 | ...
//   second pass        lag       | stack 0 | stack 1 | stack 2 | ...
#pragma once

#include "common/fourier/plan.h"

namespace jaxops {

// Chains each pair of neighbouring passes that gains from it, and reorders their batches to suit.
void chain_passes(FftPlan& plan, const Device& device);

}  // namespace jaxops
