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
// A job is cut into this many work chunks for each worker, so that the workers finish close
// together.
constexpr int64_t kWorkChunksPerWorker = 32;
// A worker claims half of what is left of its share at once, so that claims are few.
constexpr int kOwnerClaimDivisor = 2;
// A worker claims less of another's share, because data in another core's cache takes it longer.
constexpr int kHelperClaimDivisor = 4;
// This much of an array stays in a worker's L2, beside as much of a result.
constexpr int64_t kMaxCachedBytesPerWorker = 1 << 20;
// Workers spin this long for a job's last chunks, which usually end sooner than a sleeping thread
// would wake.
constexpr int kMicrosecondsForLastChunks = 200;
// After a job, a thread waits this long in its worker slot for another. That spans the gap between
// two passes or calls, and delays XLA's own tasks less than waking a thread would.
constexpr int kMicrosecondsInSlot = 30;
// Buffers get huge pages from this size on, at which they hold a whole one wherever they start.
constexpr int64_t kMinHugePageBytes = 4 << 20;
// Workspace blocks up to this size are kept for reuse. A call that needs more takes far longer than
// allocating it.
constexpr int64_t kSmallScratchBytes = 64 << 10;
// Each thread keeps this many small workspace blocks, which is how many a transform uses at once.
constexpr int kSpareScratchBlocks = 3;
// Addresses a multiple of this apart compete for the same few cache sets.
constexpr int64_t kCriticalStrideBytes = 2048;

// Choosing passes.

// An axis longer than this is split, because a buffer of its lines would overflow L2.
constexpr int64_t kMaxCachedLength = 8192;
// Fewer lines than this do not fill a vector, so their axis is split, which makes many short lines
// of it.
constexpr int64_t kMinVectorLines = 4;
// Below this length a second pass costs more than the split gains.
constexpr int64_t kMinSplitLength = 4096;
// A split's two passes take this many times as long as the one that they replace.
constexpr int64_t kCostOfSplit = 2;
// Slices of a batch are grouped up to this size, which repays planning each group's passes.
constexpr int64_t kMinSliceGroupBytes = 256 << 10;
// A slice larger than this leaves the cache between its passes anyway, so all workers share it.
constexpr int64_t kMaxSliceBytes = 8 << 20;
// With this many groups of slices for each worker, it matters little that some workers get one
// more.
constexpr int64_t kMinSliceGroupsPerWorker = 4;

// Choosing how many lanes a pass uses.

// If a length has only small primes, a line that is transformed on its own takes this many times as
// long as one in a full buffer.
constexpr double kCostOfSingleLine = 2.5;
// The ratio is lower with a chirp, which does more arithmetic for each point that is moved.
constexpr double kCostOfSingleChirp = 1.5;
// A line shorter than this would be padded too far to be transformed on its own by a chirp.
constexpr int64_t kMinSingleChirpLength = 100;
// Contiguous lines are taken one at a time if their buffer would be larger than this, which is
// about L2.
constexpr int64_t kMaxCachedBufferBytes = 1 << 20;
// Rather than give every worker a larger buffer than this, a pass takes its lines one at a time.
constexpr int64_t kMaxBufferBytes = 16 << 20;

// Moving and transforming lines.

// Frames are transposed this many points at a time, which stay in L1 while they are windowed.
constexpr int64_t kFramePartPoints = 256;
// Strided lines are read in runs of this size, which use whole cache lines and bursts of memory.
constexpr int64_t kStridedRunBytes = 256;
// A lane batch has at most this many buffers, which with 32-byte vectors make a run of
// kStridedRunBytes.
constexpr int kMaxLaneBatchBuffers = 8;
// A lane batch gets several buffers only up to this size, at which they stay in L2 beside the
// core's workspace.
constexpr int64_t kMaxLaneBatchBytes = 256 << 10;
// Strided lines are prefetched an eighth of their length ahead, so that short ones gain too.
constexpr int64_t kPrefetchDistanceDivisor = 8;
// A prefetch fewer points ahead than this arrives too late.
constexpr int64_t kMinPrefetchDistance = 8;
// A prefetch more points ahead than this risks eviction before its use.
constexpr int64_t kMaxPrefetchDistance = 32;
// Lines that span more bytes than this are long enough for the hardware to prefetch.
constexpr int64_t kMaxPrefetchedStretchBytes = 64 << 10;
// This many cache lines at a critical stride are more than one set of L1 holds.
constexpr int kMinConflictingLines = 16;
// Only a line longer than this repays sharing its transform among workers.
constexpr int64_t kMinThreadedLength = 10'000;
// A table of this many split twiddles stays in L1.
constexpr int64_t kMaxFineTwiddles = 32;
// The plan caches keep this many plans, since few programs use more.
constexpr size_t kMaxCachedPlans = 256;
// The plans of long transforms have large tables, so the cache is bounded in bytes too.
constexpr int64_t kMaxCachedPlanBytes = 256 << 20;
// A plan's tables have at most this many points for each point of its line. Bluestein's method has
// the largest: the chirp, and a filter and twiddles of twice its length or more.
constexpr int64_t kMaxTablePointsPerPoint = 6;

// Moving lines in slice blocks.

// A line up to this size takes longer to find and move on its own than to copy out of a slice
// block.
constexpr int64_t kMaxShortLineBytes = 64;
// A buffer of slice blocks this large stays in L1 beside its result.
constexpr int64_t kSliceBlockBufferBytes = 8 << 10;
// Picking lines out of a buffer larger than this takes longer than gathering their points from the
// array.
constexpr int64_t kMaxSliceBufferBytes = 50 << 10;
// Each lane takes whole slices, so there must be enough slices to keep this fraction of all lanes
// at work.
constexpr double kMinSliceOccupancy = 0.75;

// Transforming columns. Costs are in stages, each of which loads and stores every point once.

// A butterfly's loop and address arithmetic cost this much, divided among its points.
constexpr double kCostPerButterfly = 0.5;
// Each vector of a butterfly that is spilled from the registers costs this much.
constexpr double kCostPerSpilledVector = 0.03;
// Sub-transforms smaller than this go through each stage together, since a call for each would cost
// more than it saves.
constexpr int64_t kMinSeparatePartBytes = 2 << 10;
// A column panel this small stays in L1 beside its source, its target and its twiddles.
constexpr int64_t kMaxPanelBytes = 8 << 10;
// An array larger than this comes from beyond L2, so its column panels are widened to read it in
// longer runs.
constexpr int64_t kMaxNarrowPanelArrayBytes = 256 << 10;
// A widened column panel is at most this large, so that it still stays in L2.
constexpr int64_t kMaxWidePanelBytes = 256 << 10;

// Transforming rows, each as a matrix.

// Each of a row's two sets of column transforms is charged this many stages for the transpose
// between them.
constexpr double kCostOfHalfTranspose = 0.5;
// The search for a row's matrix stops at this aspect ratio, beyond which the columns are too long
// to win.
constexpr int64_t kMaxAspectRatio = 8;
// The twiddles of a row larger than this would crowd it out of the cache, so each is kept as a
// product of entries from two smaller tables.
constexpr int64_t kMaxWholeTwiddleBytes = 64 << 10;
// A row this long is transposed into its output, which spares the cache a third copy of it.
constexpr int64_t kMinBytesTransposedIntoOutput = 1 << 20;
// The next row is prefetched only up to this size, at which it stays in the cache until its turn.
constexpr int64_t kMaxPrefetchedRowBytes = 64 << 10;
// Workers share a row this long, so that it needs workspace once and stays in their shared cache.
constexpr int64_t kMinSharedLineBytes = 4 << 20;

// Transforming packed rows.

// Rows larger than this are not packed, because together they would not stay in L1 beside their
// workspace and their result.
constexpr int64_t kMaxPackedRowBytes = 4000;
// Packed rows of up to this size in all leave room in L1 to prefetch the next ones.
constexpr int64_t kMaxPrefetchedPackedRowsBytes = 8 << 10;
// A buffer's transposes cost most with 64-byte vectors, so there packed rows win even with only
// this fraction of their lanes at work.
constexpr double kMinWidePackedRowsOccupancy = 0.72;
// With narrower vectors, packed rows win only with nearly all of their lanes at work.
constexpr double kMinPackedRowsOccupancy = 0.95;
// With narrower vectors, a row must also be this large to repay the calls of a packed transform. A
// real row makes more calls.
constexpr int64_t kMinPackedRowBytes = 512, kMinRealPackedRowBytes = 2048;

// Large primes and odd lengths.

// The largest prime that gets a stage of its own. The time and the rounding error of a butterfly
// that is a matrix product grow with its prime.
constexpr int kMaxStagePrime = 109;
// Each leg of a matrix butterfly costs every point this many stages.
constexpr double kCostPerMatrixLeg = 0.06;
// A convolution with a chirp takes as long as this many transforms of the line.
constexpr int64_t kTransformsPerChirp = 4;
// The multiplications by the chirp add this many stages to each of the convolution's two
// transforms.
constexpr double kCostOfChirps = 1;
// Rader's method takes as long as this many transforms of the line.
constexpr int64_t kTransformsPerRader = 2;
// Rader's method loses to a chirp if its transforms cost this many stages more than those of a
// power of two.
constexpr double kMaxExtraRaderCost = 1.7;
// Lines longer than this hardly fit a buffer, so they go one at a time, by a chirp.
constexpr int64_t kMaxRaderLength = 1 << 18;
// A line that is this many times as long as its large primes is much cheaper by the prime-factor
// algorithm than by one chirp.
constexpr int64_t kMinSmallPrimeCofactor = 8;
// A real line of odd length up to this is one butterfly, since the calls for its parts would take
// longer.
constexpr int64_t kMaxUncutOddLength = 63;

// Choosing between single rows and a buffer of them, by how well each fills its vectors.

// A buffer of rows this small stays in L1, and has less overhead than its rows have one at a time.
constexpr int64_t kMaxShortRowBufferBytes = 8 << 10;
// The rows of so small a buffer go one at a time only if that fills vectors this many times as
// well.
constexpr double kMinShortRowOccupancy = 1.5;
// Longer rows go one at a time if that fills vectors about as well as a buffer does.
constexpr double kMinRowOccupancy = 0.95;
// Rows whose buffer would be larger than this always go one at a time.
constexpr int64_t kMaxBufferedRowBytes = 64 << 10;

// Fused kernels. The unit of cost is one micro-op applied to one vector.

// A block of this size repays the call of a micro-op, and the blocks of a dozen or two values stay
// in L1.
constexpr int64_t kBlockBytes = 1024;
// The last block may grow to this size, since half spectra are one point longer than a power of
// two.
constexpr int64_t kMaxBlockBytes = kBlockBytes + 192;
// Workers' memories lie this far apart, because hardware prefetchers run on past the end of one,
// and would take cache lines from the next worker.
constexpr int64_t kWorkerGapBytes = 4 << 10;
// A run of lines that fills this many lane batches wastes little if the last one is not full.
constexpr int64_t kMinLaneBatchesPerRun = 12;
// Leftover lines that go one at a time beside full lane batches cost this many times as much, since
// they use little of each cache line.
constexpr double kCostOfLeftoverLine = 2;
// Copying a vector in cache takes as long as this many micro-ops.
constexpr int64_t kMicroOpsPerCopy = 2;
// Calling a micro-op costs this much.
constexpr double kMicroOpsPerCall = 8;
// A transform costs this much for each vector in its buffer.
constexpr double kMicroOpsPerTransformedVector = 7;
// A transform costs this many times as much if its buffer is far larger than L1.
constexpr double kCostOfLeavingL1 = 1.3;
// With vectors along the line, a transform costs this many times as much, because of the transpose
// in the middle.
constexpr double kCostOfRowStages = 1.4;
// With vectors along the line, a transform's calls add this much to each line.
constexpr double kMicroOpsPerRow = 100;

// Convolution.

// A buffer of blocks is at most this large, so that it fits in L2 with its spectra and its filters'
// spectra.
constexpr int64_t kMaxConvolveBufferBytes = 512 << 10;
// This many points between a worker's spectra keep them out of each other's cache sets.
constexpr int64_t kSpectrumStaggerPoints = 5;
// A sum is cut into partial sums until each worker has this many full buffers, to balance the load.
constexpr int64_t kBusyBuffersPerWorker = 4;
// This many running sums stay in L1 while the partial sums of a result stream past them.
constexpr int64_t kMaxRunningSums = 512;
// Adding an array to a compensated sum takes about as long as this many copies of the array.
constexpr int64_t kCopiesPerCompensatedSum = 4;

// Transposes.

// Up to this many elements are moved in less time than planning their transpose would take.
constexpr int64_t kMaxUnplannedElements = 256;
// An array and its transpose can count on half of the last level of cache.
constexpr int64_t kCacheBytesPerArrayByte = 4;
// These two bound the size of an array that is taken to stay in the last level of cache, since that
// cache's size may be unknown, or shared with other users.
constexpr int64_t kAlwaysCachedBytes = 16 << 20, kNeverCachedBytes = 64 << 20;
// The hardware's prefetchers follow this many runs on each side of a tile.
constexpr int64_t kMaxFollowedRuns = 16;
// An array up to this size is likely to stay in the workers' L2.
constexpr int64_t kMaxNearArrayBytes = 2 << 20;
// A tile of this size stays in L1. That suits a shuffle, which passes over it several times, and an
// array in a far cache, where a short wait for the prefetches is enough.
constexpr int64_t kSmallTileBytes = 16 << 10;
// All other tiles have this size, which stays in L2 beside its staged copies and the next tile.
constexpr int64_t kTileBytes = 64 << 10;
// Tiles that overlap by less than this fraction keep their extents.
constexpr double kMaxIgnoredOverlap = 0.03;
// Doubling or halving a tile's extent is worthwhile if it saves this fraction of overlap.
constexpr double kCostOfTileDoubling = 0.1;
// A tile that outgrows its budget by this factor is still in the same level of cache.
constexpr int64_t kMaxTileGrowth = 2;
// A swap takes wide steps unless their overlap makes this many times the work.
constexpr double kMaxSwapOverlap = 1.6;
// Stores of 64 bytes nearly always straddle cache lines and cost more to repeat, so they are
// allowed less overlap.
constexpr double kMaxWideSwapOverlap = 1.25;
// The addresses of this many rows fit the general registers beside those of the columns.
constexpr int kMaxRowsInRegisters = 8;
// A row of runs is at most this large. The prefetcher gets its turn after each row, so longer rows
// would make it fetch in bursts.
constexpr int64_t kMaxRowOfRunsBytes = 512;
// A row has at least this many runs, since fewer do not repay starting the loop over them.
constexpr int64_t kMinRunsPerRow = 4;
// From this size on, memcpy's faster loop repays its call.
constexpr int64_t kMinMemcpyBytes = 1 << 10;
// Building a shuffle's tables costs about as much as moving this much one element at a time.
constexpr int64_t kMinShuffledBytes = 16 << 10;
// A shuffle with a longer period than this needs too many tables.
constexpr int64_t kMaxShufflePeriodBytes = 512;
// A period of this many vectors wastes little if its last vector overlaps the one before.
constexpr int64_t kMinUnalignedPeriodVectors = 4;
// A wide load straddles cache lines and costs as much as two narrow ones, so it has to bring in
// this many elements.
constexpr int64_t kMinElementsPerWideLoad = 2;

// Bands and diagonals.

// Rows this short share cache lines whatever the band, so masking beats skipping.
constexpr int64_t kMaxMaskedRowBytes = 256;
// A mask is read again for every matrix, so it is at most this large, to stay in L1.
constexpr int64_t kMaxMaskBytes = 32 << 10;
// A mask is repeated up to this size, so that the loop over it is long enough to vectorise.
constexpr int64_t kMinMaskBytes = 2 << 10;
// Fewer matrices than this do not repay building a mask.
constexpr int64_t kMinMaskedMatrices = 5;
// Workers share a band part in spans of this size, which cut few of its runs in two.
constexpr int64_t kBandSpanBytes = 64 << 10;
// A block of rows this large stays in L1 while all its diagonals are walked.
constexpr int64_t kDiagonalBlockBytes = 32 << 10;
// With this many rows, a block fills whole cache lines of each packed diagonal.
constexpr int64_t kMinDiagonalBlockRows = 16;

// Banded matrices.

// A sweep's tile of kBandedTileBytes stays in L1 beside the state. Its segments are multiples of
// kMinBandedSegment steps, which fill whole cache lines.
constexpr int64_t kBandedTileBytes = 16 << 10, kMinBandedSegment = 16;
// A sweep uses lanes only if the state of all lanes is at most this large. A larger one would leave
// L1, and the rows of a single line fill vectors by then.
constexpr int64_t kMaxBandedStateBytes = 12 << 10;
// A step of a sweep waits for a division, which takes as long as copying this many elements.
constexpr int64_t kCopiesPerBandedStep = 32;

// Recursive filters.

// The gradient keeps a tile for each section, and those of four biquads should fit L1.
constexpr int64_t kFilterTileBytes = 4 << 10;
// This many multiply-adds for each sample take as long as copying it.
constexpr int64_t kFilterArithmeticPerCopy = 4;
// The times of FilterCosts, in nanoseconds.
constexpr double kFilterStepTime = 2.5, kFilterArithmeticTime = 0.15, kFilterJoinTime = 1;
constexpr double kFilterCuttingTime = 1500;

}  // namespace jaxops::cpu_tuning
