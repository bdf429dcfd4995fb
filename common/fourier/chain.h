// Two passes of a transform as one kernel, so that what lies between them stays in the GPU's L2.
//
// A plane spans both axes, and the second pass can start on it once the first has finished it. A
// stack is the fewest planes that both passes cover in whole tiles. The kernel works on both passes
// at once, the second a few stacks behind:
//
//   first pass    | stack 0 | stack 1 | stack 2 | stack 3 | ...
//   second pass        lag       | stack 0 | stack 1 | stack 2 | ...
#pragma once

#include "common/fourier/plan.h"

namespace jaxops {

// Chains those neighbouring passes that gain from it, and reorders their batches to suit.
void chain_passes(FftPlan& plan, const Device& device);

}  // namespace jaxops
