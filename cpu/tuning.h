// The constants that the CPU kernels' speed depends on. They choose how a result is computed, and
// so affect at most its rounding.
#pragma once

#include "common/math/integers.h"

namespace jaxops::cpu_tuning {

// Threads and memory.

// Waking a worker takes about as long as copying this much in cache.
constexpr int64_t kBytesPerWorker = 256 << 10;
// Returns how many of `count` workers repay being woken for as much work as copying `bytes`.
constexpr int workers_worth_waking(int64_t bytes, int count) {
  return static_cast<int>(larger(smaller(bytes / kBytesPerWorker, count), 1));
}
// A Fourier transform takes about as long as this many copies of its data.
constexpr int64_t kCopiesPerTransform = 4;
// With this many pieces each, workers finish close together.
constexpr int64_t kWorkChunksPerWorker = 32;
// A worker claims half of what is left of its share at once, so that claims are few.
constexpr int kOwnerClaimDivisor = 2;
// A helper claims less, because what lies in another core's cache takes it longer.
constexpr int kHelperClaimDivisor = 4;
// This much of an array stays in a worker's L2, beside as much of a result.
constexpr int64_t kMaxCachedBytesPerWorker = 1 << 20;
// The last pieces usually end sooner than a sleeping thread would wake, so workers spin this long.
constexpr int kMicrosecondsForLastChunks = 200;
// A worker then waits this long for another loop. That spans the gap between two passes or calls,
// and delays XLA's own tasks less than waking a thread would.
constexpr int kMicrosecondsInSlot = 30;
// A buffer of this size holds a whole huge page wherever it starts.
constexpr int64_t kMinHugePageBytes = 4 << 20;
// A call that needs more workspace than this takes far longer than allocating it.
constexpr int64_t kSmallScratchBytes = 64 << 10;
// A transform uses this many blocks of workspace at once.
constexpr int kSpareScratchBlocks = 3;
// Addresses a multiple of this apart compete for the same few cache sets.
constexpr int64_t kCriticalStrideBytes = 2048;

// Choosing passes.

// A buffer of longer lines overflows L2, so such an axis is split.
constexpr int64_t kMaxCachedLength = 8192;
// Fewer lines do not fill a vector, so their axis is split, which makes many short lines of it.
constexpr int64_t kMinVectorLines = 4;
// Below this length a second pass costs more than the split gains.
constexpr int64_t kMinSplitLength = 4096;
// A split's two passes take this many times as long as the one that they replace.
constexpr int64_t kCostOfSplit = 2;
// Slices of a batch are grouped up to this size, which repays planning each group's passes.
constexpr int64_t kMinSliceGroupBytes = 256 << 10;
// A larger slice leaves the cache between its passes anyway.
constexpr int64_t kMaxSliceBytes = 8 << 20;
// With this many groups of slices each, it matters little that some workers get one more.
constexpr int64_t kMinSliceGroupsPerWorker = 4;

// Choosing how many lanes a pass uses.

// With small primes, a line that goes alone takes this many times as long as one in a full buffer.
constexpr double kCostOfSingleLine = 2.5;
// With a large prime there is more arithmetic to each move, so a single line is less behind.
constexpr double kCostOfSingleChirp = 1.5;
// A shorter line would be padded too far to go alone by a chirp.
constexpr int64_t kMinSingleChirpLength = 100;
// Contiguous lines go alone if their buffer would be larger than L2.
constexpr int64_t kMaxCachedBufferBytes = 1 << 20;
// Rather than give every worker a larger buffer than this, a pass takes its lines one at a time.
constexpr int64_t kMaxBufferBytes = 16 << 20;

// Moving and transforming lines.

// Frames are transposed this many points at a time, which stay in L1 while they are windowed.
constexpr int64_t kFramePartPoints = 256;
// Strided lines are read in runs of this size, which use whole cache lines and bursts of memory.
constexpr int64_t kStridedRunBytes = 256;
// This many buffers make such a run of 32-byte vectors.
constexpr int kMaxLaneBatchBuffers = 8;
// A bundle gets several buffers only while they stay in L2 beside the core's workspace.
constexpr int64_t kMaxLaneBatchBytes = 256 << 10;
// Strided lines are prefetched an eighth of their length ahead, so that short ones gain too.
constexpr int64_t kPrefetchDistanceDivisor = 8;
// A prefetch fewer points ahead arrives too late.
constexpr int64_t kMinPrefetchDistance = 8;
// A prefetch more points ahead risks eviction before its use.
constexpr int64_t kMaxPrefetchDistance = 32;
// Lines that span more than this are long enough for the hardware to prefetch.
constexpr int64_t kMaxPrefetchedStretchBytes = 64 << 10;
// This many lines at a critical stride are more than a set of L1 holds.
constexpr int kMinConflictingLines = 16;
// Only a longer line repays sharing its transform among workers.
constexpr int64_t kMinThreadedLength = 10'000;
// A table of this many split twiddles stays in L1.
constexpr int64_t kMaxFineTwiddles = 32;
// Few programs use more plans than this.
constexpr size_t kMaxCachedPlans = 256;
// The plans of long transforms have large tables, so the cache is bounded in bytes too.
constexpr int64_t kMaxCachedPlanBytes = 256 << 20;
// A chirp has the largest tables: itself, and a filter and twiddles of twice its length or more.
constexpr int64_t kMaxTablePointsPerPoint = 6;

// Moving lines in bales.

// A line up to this size takes longer to find and move on its own than to copy out of a bale.
constexpr int64_t kMaxShortLineBytes = 64;
// A buffer of bales this large stays in L1 beside its result.
constexpr int64_t kSliceBlockBufferBytes = 8 << 10;
// Picking lines out of a larger buffer takes longer than gathering their points from the array.
constexpr int64_t kMaxSliceBufferBytes = 50 << 10;
// Each lane takes whole slices, so there must be enough to keep this share of all lanes at work.
constexpr double kMinSliceOccupancy = 0.75;

// Transforming columns. Costs are in stages, each of which loads and stores every point once.

// A butterfly's loop and addresses cost this much, which its points share.
constexpr double kCostPerButterfly = 0.5;
// Each vector of a butterfly that finds no register costs this much.
constexpr double kCostPerSpilledVector = 0.03;
// Smaller parts go through each stage together, since a call for each would cost more than it
// saves.
constexpr int64_t kMinSeparatePartBytes = 2 << 10;
// A strip of columns this small stays in L1 beside its source, its target and its twiddles.
constexpr int64_t kMaxPanelBytes = 8 << 10;
// A larger array comes from beyond L2, so its strips are widened to read it in longer runs.
constexpr int64_t kMaxNarrowPanelArrayBytes = 256 << 10;
// Such a strip still has to stay in L2.
constexpr int64_t kMaxWidePanelBytes = 256 << 10;

// Transforming rows, each as a matrix.

// Each of the two column transforms bears this much for the transpose between them.
constexpr double kCostOfHalfTranspose = 0.5;
// The columns of a more lopsided matrix are too long to be worth pricing.
constexpr int64_t kMaxAspectRatio = 8;
// A longer row's twiddles would crowd it out of the cache, so each is a product of two smaller
// ones.
constexpr int64_t kMaxWholeTwiddleBytes = 64 << 10;
// A row this long is transposed into its output, which spares the cache a third copy of it.
constexpr int64_t kMinBytesTransposedIntoOutput = 1 << 20;
// The next row is prefetched only if it stays in the cache until its turn.
constexpr int64_t kMaxPrefetchedRowBytes = 64 << 10;
// Workers share a row this long, so that it needs workspace once and stays in their shared cache.
constexpr int64_t kMinSharedLineBytes = 4 << 20;

// Transforming rows in squads.

// A squad of longer rows does not stay in L1 beside its workspace and its result.
constexpr int64_t kMaxPackedRowBytes = 4000;
// A squad up to this size leaves room there for the next one too.
constexpr int64_t kMaxPrefetchedPackedRowsBytes = 8 << 10;
// A buffer's transposes cost most with 64-byte vectors, so there squads win even this far from
// full.
constexpr double kMinWidePackedRowsOccupancy = 0.72;
// With narrower vectors they must be about full.
constexpr double kMinPackedRowsOccupancy = 0.95;
// Their rows must then also be this long to repay a squad's calls, of which real rows need more.
constexpr int64_t kMinPackedRowBytes = 512, kMinRealPackedRowBytes = 2048;

// Large primes and odd lengths.

// A matrix butterfly's time and rounding error grow with its prime, which is at most this.
constexpr int kMaxStagePrime = 109;
// Each leg of such a butterfly costs every point this many stages.
constexpr double kCostPerMatrixLeg = 0.06;
// A convolution with a chirp takes as long as this many transforms of the line.
constexpr int64_t kTransformsPerChirp = 4;
// Its multiplications add this many stages to each of its two transforms.
constexpr double kCostOfChirps = 1;
// Rader's method takes as long as this many.
constexpr int64_t kTransformsPerRader = 2;
// It loses to a chirp if its transforms cost this many stages more than those of a power of two.
constexpr double kMaxExtraRaderCost = 1.7;
// Longer lines hardly fit a buffer, and so go one at a time, by a chirp.
constexpr int64_t kMaxRaderLength = 1 << 18;
// A shorter real line of odd length is one butterfly, since calls for its parts would take longer.
constexpr int64_t kMaxUncutOddLength = 63;
// ducc0 convolves only the large prime, and a chirp the whole line. That is the better way from
// this factor between the two on.
constexpr int64_t kMinDuccCofactor = 8;

// Choosing between single rows and a buffer of them, by how well each fills its vectors.

// A buffer this small stays in L1, and has less overhead than its rows have alone.
constexpr int64_t kMaxShortRowBufferBytes = 8 << 10;
// So those rows go alone only if that fills vectors this many times as well.
constexpr double kMinShortRowOccupancy = 1.5;
// Longer rows go alone if that fills vectors about as well.
constexpr double kMinRowOccupancy = 0.95;
// Rows whose buffer would be larger than this always go alone.
constexpr int64_t kMaxBufferedRowBytes = 64 << 10;

// Fused kernels. Costs are in actions, each of which does one instruction to one vector.

// A value's block of this size repays the call of an action, and a dozen or two stay in L1.
constexpr int64_t kBlockBytes = 1024;
// The last block may grow to this size, since half spectra are one point longer than a power of
// two.
constexpr int64_t kMaxBlockBytes = kBlockBytes + 192;
// Prefetchers run on past a worker's memory, and would take the next one's cache lines from it.
constexpr int64_t kWorkerGapBytes = 4 << 10;
// A run of lines that fills this many bundles wastes little if its last one is not full.
constexpr int64_t kMinLaneBatchesPerRun = 12;
// Lines that go alone beside full bundles cost this many times as much, as they use little of each
// cache line.
constexpr double kCostOfLeftoverLine = 2;
// Copying a vector in cache takes as long as this many actions.
constexpr int64_t kMicroOpsPerCopy = 2;
// Calling an action costs this much.
constexpr double kMicroOpsPerCall = 8;
// A transform costs this much for each vector in its buffer.
constexpr double kMicroOpsPerTransformedVector = 7;
// It costs this many times as much if that buffer is far larger than L1.
constexpr double kCostOfLeavingL1 = 1.3;
// With vectors along the line it costs this many times as much, for the transpose in the middle.
constexpr double kCostOfRowStages = 1.4;
// Its calls then add this much to each line.
constexpr double kMicroOpsPerRow = 100;

// Convolution.

// A buffer of blocks, their spectra and their filters' should fit in L2 together.
constexpr int64_t kMaxConvolveBufferBytes = 512 << 10;
// This many points between a worker's spectra keep them out of each other's cache sets.
constexpr int64_t kSpectrumStaggerPoints = 5;
// A sum is cut into parts until each worker has this many full buffers, to balance their load.
constexpr int64_t kBusyBuffersPerWorker = 4;
// This many running sums stay in L1 while the parts of a result stream past them.
constexpr int64_t kMaxRunningSums = 512;
// Adding a part to a compensated sum takes about as long as this many copies of it.
constexpr int64_t kCopiesPerCompensatedSum = 4;

// Transposes.

// Fewer elements are moved sooner than their transpose is planned.
constexpr int64_t kMaxUnplannedElements = 256;
// An array and its transpose can count on half of the last level of cache.
constexpr int64_t kCacheBytesPerArrayByte = 4;
// These bound the size of such an array, since a cache's may be unknown, or shared with other
// users.
constexpr int64_t kAlwaysCachedBytes = 16 << 20, kNeverCachedBytes = 64 << 20;
// The hardware's prefetchers follow this many runs on each side of a tile.
constexpr int64_t kMaxFollowedRuns = 16;
// An array up to this size is likely to stay in the workers' L2.
constexpr int64_t kMaxNearArrayBytes = 2 << 20;
// A tile that stays in L1. That suits a shuffle, which passes over it several times, and an array
// in a far cache, where a short wait for the prefetches is enough.
constexpr int64_t kSmallTileBytes = 16 << 10;
// Any other stays in L2 beside its staged copies and the next tile.
constexpr int64_t kTileBytes = 64 << 10;
// Tiles that overlap by a smaller share keep their extents.
constexpr double kMaxIgnoredOverlap = 0.03;
// Otherwise doubling or halving an extent is worth it if it saves this share.
constexpr double kCostOfTileDoubling = 0.1;
// A tile that outgrows its size by this factor is still in the same level of cache.
constexpr int64_t kMaxTileGrowth = 2;
// A swap takes wide steps unless their overlap makes this many times the work.
constexpr double kMaxSwapOverlap = 1.6;
// Stores of 64 bytes nearly always straddle cache lines, so repeating them costs more.
constexpr double kMaxWideSwapOverlap = 1.25;
// The addresses of this many rows fit the general registers beside those of the columns.
constexpr int kMaxRowsInRegisters = 8;
// The prefetcher gets its turn after each row of runs, so longer rows would make it fetch in
// bursts.
constexpr int64_t kMaxRowOfRunsBytes = 512;
// Fewer runs do not repay starting the loop over them.
constexpr int64_t kMinRunsPerRow = 4;
// From this size on, memcpy's faster loop repays its call.
constexpr int64_t kMinMemcpyBytes = 1 << 10;
// Building a shuffle's tables costs about as much as moving this much one element at a time.
constexpr int64_t kMinShuffledBytes = 16 << 10;
// A longer period needs too many tables.
constexpr int64_t kMaxShufflePeriodBytes = 512;
// A period of this many vectors wastes little if its last vector overlaps the one before.
constexpr int64_t kMinUnalignedPeriodVectors = 4;
// A wide load straddles cache lines and costs two narrow ones, so it has to bring in as much.
constexpr int64_t kMinElementsPerWideLoad = 2;

// Bands and diagonals.

// Rows this short share cache lines whatever the band, so masking beats skipping.
constexpr int64_t kMaxMaskedRowBytes = 256;
// A mask is read again for every matrix, so it has to stay in L1.
constexpr int64_t kMaxMaskBytes = 32 << 10;
// A mask is repeated up to this size, so that the loop over it is long enough to vectorise.
constexpr int64_t kMinMaskBytes = 2 << 10;
// Fewer matrices do not repay building a mask.
constexpr int64_t kMinMaskedMatrices = 5;
// Workers share a band part in spans of this size, which cut few of its runs in two.
constexpr int64_t kBandSpanBytes = 64 << 10;
// A block of rows stays in L1 while all its diagonals are walked.
constexpr int64_t kDiagonalBlockBytes = 32 << 10;
// With this many rows, a block fills whole cache lines of each packed diagonal.
constexpr int64_t kMinDiagonalBlockRows = 16;

// Banded matrices.

// A tile stays in L1 beside the state, in segments that fill cache lines.
constexpr int64_t kBandedTileBytes = 16 << 10, kMinBandedSegment = 16;
// A larger state for each lane would leave L1, and one line's rows fill vectors by then.
constexpr int64_t kMaxBandedStateBytes = 12 << 10;
// A step waits for a division, which takes as long as copying this many elements.
constexpr int64_t kCopiesPerBandedStep = 32;

}  // namespace jaxops::cpu_tuning
