// Two passes of a transform as one kernel, so that what lies between them stays in the GPU's L2.
#pragma once

#include "common/fourier/fft.h"

namespace jaxops {

// The kernel has a tile of this many single-precision points for each power of two in this range.
constexpr int kChainTilePoints = 4096, kMinChainBits = 6, kMaxChainBits = 10;
constexpr int kChainBlocksPerMultiprocessor = 4;

// Chains those neighbouring passes that gain from it, and reorders their batches to suit.
void chain_passes(FftPlan& plan, const Device& device);

}  // namespace jaxops
