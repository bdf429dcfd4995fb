// The constants that the CUDA kernels' speed depends on. None of them affects what is computed.
// The planners and NVRTC read this file too, so it holds plain numbers only.
#pragma once

#include "common/math/integers.h"

namespace jaxops {

// A GPU reads and writes memory in sectors, four to a cache line.
constexpr int kSectorBytes = 32, kCacheLineBytes = 128;
// A warp is the threads that a GPU runs in lockstep.
constexpr int kWarp = 32;

namespace cuda_tuning {

// Choosing passes.

// The longest line that the line kernel takes. A longer one would leave no room in shared memory
// for a second block, which works while the first waits.
constexpr int64_t kMaxLineBytes = 64 << 10;
// The longest strided axis that the line kernel takes. Its tile must hold several lines, or the
// accesses would waste most of each sector.
constexpr int64_t kMaxStridedLength = 4096;
// cuFFT takes strided columns up to this length. Longer ones are faster if they are first packed
// into rows.
constexpr int64_t kMaxCufftColumnLength = 1024;
// An axis is split into two passes only if it is too long for shared memory. The first pass stores
// its result transposed, which coalesces only if at least a sector's worth of lines lie side by
// side.
constexpr int64_t kMinSplitLength = 4096, kMinSplitStride = 4;
// Up to this many points, a transform takes as long as its slowest block, and cuFFT's kernels for
// one length each finish sooner than one of ours for any length.
constexpr int64_t kMaxLatencyBoundPoints = 1 << 20;
// cuFFT gives a line of up to kMaxSingleBlockLength points to a single block. An array of up to
// kMaxIdlePoints then leaves most of the GPU idle, and a split, which makes many short lines, is
// faster.
constexpr int64_t kMaxSingleBlockLength = 1 << 15, kMaxIdlePoints = 1 << 18;

// Tiles of lines.

// A thread holds the points of one butterfly of the largest radix.
constexpr int kPointsPerThread = 16;
// A multiprocessor has registers for this many threads, in single and in double precision.
constexpr int kMaxSingleThreads = 1024, kMaxDoubleThreads = 512;
// The threads that a block aims for. Blocks are small, so that one works while another waits at a
// barrier. Short rows and columns get larger blocks, since they need more lines to coalesce.
constexpr int kRowThreads = 128, kShortRowThreads = 256, kShortRowLength = 64, kColumnThreads = 256;
// A small batch is spread over the multiprocessors, but in tiles that still fill a warp.
constexpr int kMinTilePoints = 32 * kPointsPerThread;
// Padding against bank conflicts adds at most this many slots to a line.
constexpr int kMaxPaddingSlots = 32;
// Kernels for one length, 2^bits, take a third fewer instructions, but each adds to the build.
// These are the ranges in which they gain.
constexpr int kMinFixedFftBits = 6, kMaxFixedFftBits = 13;
constexpr int kMinFixedDctBits = 7, kMaxFixedDctBits = 11;
constexpr int kMinFixedConvolveBits = 8;
// Kernels for one length compute an offset with one 32-bit multiplication, which limits the stride
// to this many points.
constexpr int64_t kMaxFixedStride = 0xffffffff / 8;

// Chained passes.

// A tile has this many points for every length from 2^6 to 2^10, so all blocks have one size.
constexpr int kChainTilePoints = 4096, kMinChainBits = 6, kMaxChainBits = 10;
// The compiler is asked to leave registers for this many blocks of the chain kernel on a
// multiprocessor. More would gain nothing.
constexpr int kChainBlocksPerMultiprocessor = 4;
// The data between two chained passes may take this share of L2. The rest is for the input and the
// output as they stream by.
constexpr double kMaxChainShareOfL2 = 2.0 / 3;
// A sector costs extra if two tiles each write a part of it. Planes with such sectors gain from
// chaining only if each takes at most this share of L2.
constexpr double kMaxRaggedPlaneShareOfL2 = 1.0 / 32;

// Fused kernels.

// A tile grows only up to this size, at which three blocks still share a multiprocessor.
constexpr int64_t kFusedTileBytes = 72 << 10;
// A tile also stops growing before the grid would have fewer blocks than this, about two for each
// multiprocessor.
constexpr int64_t kMinFusedBlocks = 256;
// A tile takes more rows until their threads fill this share of its warps.
constexpr double kMinShareOfWarps = 0.9;
// A grid of fewer than kBusyThreads leaves the GPU partly idle. Its lines then get spare threads
// for their pointwise loops, up to kMaxSpareThreads in a block.
constexpr int64_t kBusyThreads = 32 << 10, kMaxSpareThreads = 256;
// If a fused kernel would have fewer threads than this on a multiprocessor, several smaller kernels
// are faster.
constexpr int64_t kMinResidentThreads = 256;
// They are also faster than a block that holds a chunk, if less than this share of its threads has
// work, as when its scratch arrays leave room for only a few lines.
constexpr double kMinBusyShare = 0.25;
// A kernel that accumulates must leave room for this share of the threads that registers allow.
constexpr double kMinAccumulatingShare = 1.0 / 3;
// A block that has a multiprocessor to itself runs at this share of the speed of several with as
// many threads, since nothing overlaps its loads.
constexpr double kSpeedOfLoneBlock = 0.8;
// The driver reserves kReservedSharedBytes for each block, and every GPU can run kMaxResidentBlocks
// at once on a multiprocessor.
constexpr int64_t kReservedSharedBytes = 1 << 10, kMaxResidentBlocks = 16;
// Tiles start anew with each run of adjacent lines only if a run fills this many tiles, since its
// last, partly filled tile then wastes little.
constexpr int64_t kMinTilesPerRun = 8;
// A tile aims for this many frames, so that its overlap carry, which is a few hops long, is small
// beside the samples that it finishes.
constexpr int kFramesPerTile = 8;
// A scattered store costs about this many scattered loads.
constexpr int kScatteredStoreWeight = 4;
// A pointwise loop is unrolled over a thread's points only if it has at most this many
// instructions. A longer one would take seconds to compile.
constexpr unsigned kMaxUnrolledInstructions = 96;
// A thread fetches up to this many real numbers before it computes, which is half of its registers.
constexpr int64_t kMaxFetchedReals = 32;

// Lengths with a prime factor above 13, in fused kernels. A cost is a time for each point, and its
// unit is the time of one stage.

// The largest prime whose butterfly is a matrix product. Its code and its rounding error grow with
// it.
constexpr int kMaxMatrixPrime = 109;
// A thread computes this many pairs of that butterfly's results, which fit its registers.
constexpr int kMaxPrimePairs = 7;
// A prime's stage has a fixed cost, and one for each of its legs.
constexpr double kCostOfPrimeStage = 1.2, kCostPerMatrixLeg = 0.09;
// A chirp's two transforms meet in registers, which saves this much of their stages.
constexpr double kSavedByChirp = 0.5;
// Unless the first radix is 16, some accesses to shared memory meet in a bank.
constexpr double kCostOfBankConflicts = 0.6;

// Convolution.

// A block of a convolution has 2^bits complex points. The smallest has two stages, and the largest
// fits in shared memory three times.
constexpr int kMinConvolveBits = 5, kMaxConvolveBits = 12;
// A sum of convolutions is split into parts until the grid has this many times the blocks that the
// GPU runs at once.
constexpr int kConvolveWaves = 4;

// Recursive filters.

// This many blocks of one warp keep a multiprocessor busy. A grid has at most kFilterWaves times as
// many, which bounds the workspace that its blocks need.
constexpr int64_t kFilterBlocks = 12, kFilterWaves = 3;
// Up to this many blocks on a multiprocessor are each about as fast as one alone.
constexpr int64_t kFilterFullSpeedBlocks = 6;
// A multiprocessor runs about kFilterJoinBlocks joins in the time of one.
constexpr int kMaxJoinThreads = 1024, kFilterJoinBlocks = 2;
// The states of a chunk of a line's partitions have about kJoinChunkElements elements. Up to
// kMaxChunksInOneJoin chunks are joined sooner by one block than by more launches.
constexpr int kJoinChunkElements = 1024, kMaxChunksInOneJoin = 6;
// The times of FilterCosts, in nanoseconds.
constexpr double kFilterStepTime = 100, kFilterArithmeticTime = 2, kFilterJoinTime = 0.2;
constexpr double kFilterCuttingTime = 35000;

// Banded matrices.

// A segment has 2^bits steps: as many as leave room for several blocks on a multiprocessor.
constexpr int kMinBandedSegmentBits = 2, kMaxBandedSegmentBits = 5;
constexpr int64_t kNarrowBandedBlocks = 4, kWideBandedBytes = 48 << 10;
// A block of the narrow kernel has a warp for each stream, up to this many warps. Moving a segment
// then takes no longer than running its steps.
constexpr int kMaxNarrowBandedWarps = 8;
// A block of the wide kernel has a warp for every kBandedStatePerWarp elements of its state.
constexpr int kBandedStatePerWarp = 64, kMaxWideBandedWarps = 16;
// A sweep picks the same pivots as LAPACK, and a tree does not. So a tridiagonal system is solved
// by a sweep if it would fill few leaves of a tree, or if the systems are so short and so few that
// a sweep is quick.
constexpr int kMinTreeEquations = 16, kQuickSweepSteps = 128, kQuickSweepElements = 1 << 16;
// A leaf of a tree has this many equations, whose pivots still fit a thread's registers.
constexpr int kTreeLeafEquations = 8;
// Small trees share a block of up to kTreeThreads. It is small because most of its warps idle while
// the top levels are joined. One tree has at most kMaxTreeLeaves.
constexpr int kTreeThreads = 128, kMaxTreeLeaves = 256;
// This number, divided by the size of an element, is how many of the tree kernel's largest blocks
// share a multiprocessor. A few spilled registers cost less than the waits that the extra blocks
// hide.
constexpr int kTreeResidentBytes = 16;

// Kernels without a transform.

// Blocks of eight warps fill a multiprocessor on every architecture, and keep few threads waiting
// at a barrier.
constexpr int kMoveThreads = 256;
// Each thread has this many loads in flight, which is enough to reach the speed of a plain copy.
constexpr int kCopyPointsPerThread = 4, kBandChunksPerThread = 2;
// A transpose's tile is up to 40 KiB, and three such blocks share a multiprocessor.
constexpr int kTransposeThreads = 512, kTransposeChunksPerThread = 5;
constexpr int kTransposeBlocksPerMultiprocessor = 3;
// A transpose's tile has at least this size, since a smaller one does not repay filling its tables.
constexpr int64_t kMinTransposeTileBytes = 16 << 10;
// A transpose's tile and tables take at most this much shared memory. Three such blocks fit a
// multiprocessor on Hopper, and one fits on any GPU.
constexpr int64_t kMaxTransposeSharedBytes = 64 << 10;
// A sector of which two tiles each write a part costs about this many times as much as a sector
// that both read.
constexpr int64_t kRaggedOutputWeight = 6;
// A transpose copies contiguous runs directly if they have at least this size. Shorter runs, read
// from far apart, would waste DRAM bursts, so they go through tiles.
constexpr int64_t kMinRunBytes = 128;
// An output row costs a block as much as tabulating this many columns.
constexpr int64_t kColumnsPerTransposeRow = 12;

// Replaying a call that XLA has left out of its graphs.

// Only calls whose arrays take at most this many bytes are recorded. The kernels of larger calls
// take longer than their launches.
constexpr int64_t kMaxRecordedBytes = 8 << 20;
// Recording costs as much as a dozen runs, so a call is recorded only after it has run this many
// times on the same buffers.
constexpr int kRunsBeforeRecording = 16;
// A call keeps recordings for this many sets of buffers, since XLA's allocator alternates between a
// few addresses from one run of a program to the next.
constexpr int kMaxRecordings = 8;

}  // namespace cuda_tuning
}  // namespace jaxops
