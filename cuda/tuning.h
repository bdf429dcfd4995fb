// The constants that the CUDA kernels' speed depends on. None of them affects what is computed.
// The planners and NVRTC read this file too, so it holds plain numbers only.
#pragma once

#include "common/math/integers.h"

namespace jaxops {

// A GPU reads and writes memory in sectors, four to a cache line.
constexpr int kSectorBytes = 32, kCacheLineBytes = 128;
// The threads that it runs in step.
constexpr int kWarp = 32;

namespace cuda_tuning {

// Choosing passes.

// A longer line leaves no room in shared memory for a second block to work while one waits.
constexpr int64_t kMaxLineBytes = 64 << 10;
// A tile of a strided axis holds several lines, or its accesses would waste most of each sector.
constexpr int64_t kMaxStridedLength = 4096;
// Beyond this, cuFFT on strided columns is slower than packing them into rows first.
constexpr int64_t kMaxCufftColumnLength = 1024;
// A split is for what does not fit on the chip. Its first half stores transposed, which coalesces
// only if at least a sector's worth of lines lie side by side.
constexpr int64_t kMinSplitLength = 4096, kMinSplitStride = 4;
// Up to this many points, a transform takes as long as its slowest block, and cuFFT's kernels for
// one length each finish sooner than one of ours for any length.
constexpr int64_t kMaxLatencyBoundPoints = 1 << 20;
// cuFFT gives a line of up to this length to a single block. So few points leave most of the GPU
// idle then, and a split, which makes many short lines of them, is quicker.
constexpr int64_t kMaxSingleBlockLength = 1 << 15, kMaxIdlePoints = 1 << 18;

// Tiles of lines.

// One butterfly of the largest radix.
constexpr int kPointsPerThread = 16;
// Registers allow this many threads on a multiprocessor.
constexpr int kMaxSingleThreads = 1024, kMaxDoubleThreads = 512;
// Small blocks overlap each other's barriers. Short lines and columns need more lines to coalesce.
constexpr int kRowThreads = 128, kShortRowThreads = 256, kShortRowLength = 64, kColumnThreads = 256;
// A small batch is spread over the multiprocessors, but in tiles that still fill a warp.
constexpr int kMinTilePoints = 32 * kPointsPerThread;
// The most that padding against bank conflicts adds to a line.
constexpr int kMaxPaddingSlots = 32;
// Kernels for one length, 2^bits, take a third fewer instructions, but each adds to the build.
// These are the ranges in which they gain.
constexpr int kMinFixedFftBits = 6, kMaxFixedFftBits = 13;
constexpr int kMinFixedDctBits = 7, kMaxFixedDctBits = 11;
constexpr int kMinFixedConvolveBits = 8;
constexpr int kMinFixedFrameBits = 7, kMaxFixedFrameBits = 12;
// They address in 32 bits, which takes one instruction and bounds the stride, in points.
constexpr int64_t kMaxFixedStride = 0xffffffff / 8;

// Chained passes.

// A tile has this many points for every length from 2^6 to 2^10, so all blocks have one size.
constexpr int kChainTilePoints = 4096, kMinChainBits = 6, kMaxChainBits = 10;
// What the compiler is asked to leave registers for; more gains nothing.
constexpr int kChainBlocksPerMultiprocessor = 4;
// The rest of L2 is for the input and the output as they stream by.
constexpr double kMaxChainShareOfL2 = 2.0 / 3;
// A sector that two tiles each write in part costs extra, which only small planes repay.
constexpr double kMaxRaggedPlaneShareOfL2 = 1.0 / 32;

// Fused kernels.

// A tile grows only while three blocks still share a multiprocessor.
constexpr int64_t kFusedTileBytes = 72 << 10;
// Nor does it grow once that would leave fewer blocks than two for each multiprocessor.
constexpr int64_t kMinFusedBlocks = 256;
// Fewer threads leave the GPU waiting, so the lines then get spare ones for their maps.
constexpr int64_t kBusyThreads = 32 << 10, kMaxSpareThreads = 256;
// With fewer threads on a multiprocessor, several smaller kernels are faster than one.
constexpr int64_t kMinResidentThreads = 256;
// The driver takes this much shared memory for each block, and every GPU runs this many at once.
constexpr int64_t kReservedSharedBytes = 1 << 10, kMaxResidentBlocks = 16;
// A run of lines that fills this many tiles wastes little if its last one is not full.
constexpr int64_t kMinTilesPerRun = 8;
// A tile of frames wants this many, since its carry is as long as a few hops.
constexpr int kFramesPerTile = 8;
// A scattered store costs about this many scattered loads.
constexpr int kScatteredStoreWeight = 4;
// A longer map would take seconds to compile once for each point of a thread.
constexpr unsigned kMaxUnrolledInstructions = 96;

// Convolution.

// Blocks have 2^bits complex points: at least two stages, and at most what fits on the chip thrice.
constexpr int kMinConvolveBits = 5, kMaxConvolveBits = 12;
// A sum is dealt out to parts until the GPU has this many times the blocks that it runs at once.
constexpr int kConvolveWaves = 4;

// Banded matrices.

// A segment has 2^bits steps: as many as leave room for several blocks on a multiprocessor.
constexpr int kMinBandedSegmentBits = 2, kMaxBandedSegmentBits = 5;
constexpr int64_t kNarrowBandedBlocks = 4, kWideBandedBytes = 48 << 10;
// With a warp for each stream up to this, moving a segment takes no longer than its steps.
constexpr int kMaxNarrowBandedWarps = 8;
// A wide block has a warp for this many elements of its state.
constexpr int kBandedStatePerWarp = 64, kMaxWideBandedWarps = 16;
// A sweep picks the very pivots that LAPACK does. So it keeps the tridiagonal systems that would
// fill few leaves of a tree, and those that are both too short and too few for it to take long.
constexpr int kMinTreeEquations = 16, kQuickSweepSteps = 128, kQuickSweepElements = 1 << 16;
// The pivots of so many equations still fit a thread's registers.
constexpr int kTreeLeafEquations = 8;
// Small trees share a block. Its other warps idle while the tops are joined, so it stays small.
constexpr int kTreeThreads = 128, kMaxTreeLeaves = 256;
// Over the size of an element, how many of the largest blocks share a multiprocessor. A few spilled
// registers cost less than the waits that they hide.
constexpr int kTreeResidentBytes = 16;

// Kernels without a transform.

// Eight warps fill a multiprocessor on every architecture, with few enough threads at a barrier.
constexpr int kMoveThreads = 256;
// Enough loads in flight to reach a copy's speed.
constexpr int kCopyPointsPerThread = 4, kBandChunksPerThread = 2;
// A transpose's tile is up to 40 KiB, and three such blocks share a multiprocessor.
constexpr int kTransposeThreads = 512, kTransposeChunksPerThread = 5;
constexpr int kTransposeBlocksPerMultiprocessor = 3;
// A smaller tile does not repay filling its tables.
constexpr int64_t kMinTransposeTileBytes = 16 << 10;
// With their tables, three blocks of this size still fit on Hopper, and one on any GPU.
constexpr int64_t kMaxTransposeSharedBytes = 64 << 10;
// A sector that two tiles each write in part costs about this many times one that both read.
constexpr int64_t kRaggedOutputWeight = 6;
// Shorter runs, read one by one from far apart, waste DRAM bursts; tiles gather their neighbours.
constexpr int64_t kMinRunBytes = 128;
// An output row costs a block as much as tabulating this many columns.
constexpr int64_t kColumnsPerTransposeRow = 12;

// Replaying a call that XLA has left out of its graphs.

// The kernels for more than this take longer than their launches.
constexpr int64_t kMaxRecordedBytes = 8 << 20;
// Recording costs as much as a dozen runs, so it waits for buffers that keep coming back.
constexpr int kRunsBeforeRecording = 16;
// From one run of a program to the next, XLA's allocator alternates between a few addresses.
constexpr int kMaxRecordings = 8;

}  // namespace cuda_tuning
}  // namespace jaxops
