#include "common/fourier/chain.h"

#include <numeric>

namespace jaxops {
namespace {

using namespace cuda_tuning;

constexpr int64_t kPointBytes = 8, kSectorPoints = kSectorBytes / kPointBytes;

// This many single-precision channels fill a cache line, so planes of more can be cut into groups.
constexpr int64_t kChannelGroup = kCacheLineBytes / sizeof(float);

// The bound on a chain's tiles per step, since the kernel multiplies two such counts in 32 bits.
constexpr int64_t kMaxTilesPerStep = 1 << 15;

bool has_tile(const FftPass& pass, bool may_be_rows) {
  const FftAxis& axis = pass.axes[0];
  const int64_t length = pass.core_length();
  return pass.engine == FftEngine::kLines && (axis.length & (axis.length - 1)) == 0 &&
         length >= 1 << kMinChainBits && length <= 1 << kMaxChainBits &&
         smaller(axis.in_extent, axis.out_extent) > 1 && pass.lines() <= INT32_MAX / 2 &&
         larger(axis.in_stride, axis.out_stride) <= kMaxFixedStride &&
         (pass.inner_lines() > 1 || (pass.has_contiguous_lines() && may_be_rows));
}

// Removes from `loops` the innermost loops that make `iterations` iterations in all, and returns
// them.
std::vector<Loop> take_inner(std::vector<Loop>& loops, int64_t iterations) {
  std::vector<Loop> inner;
  while (iterations > 1) {
    Loop& loop = loops.front();
    const int64_t size = smaller(loop.size, iterations);
    inner.push_back({size, loop.in_stride, loop.out_stride});
    loop = {loop.size / size, loop.in_stride * size, loop.out_stride * size};
    if (loop.size == 1) loops.erase(loops.begin());
    iterations /= size;
  }
  return inner;
}

// Reorders the pass's batch so that each group of kChannelGroup channels is a plane of its own.
void group_channels(FftPass& pass, int64_t groups, int64_t planes) {
  const int64_t lines_per_channel = pass.lines() / (planes * groups * kChannelGroup);
  const std::vector<Loop> group = take_inner(pass.batch, kChannelGroup);
  const std::vector<Loop> across_groups = take_inner(pass.batch, groups);
  const std::vector<Loop> within_plane = take_inner(pass.batch, lines_per_channel);
  std::vector<Loop> batch;
  for (const std::vector<Loop>& loops : {group, within_plane, across_groups, pass.batch}) {
    for (const Loop& loop : loops) add_outer_loop(batch, loop);
  }
  pass.batch = batch;
}

// Chains two passes if that is possible and worthwhile, and returns whether it did. A plane spans
// the axes of both passes, and the second pass needs whole planes from the first.
bool try_to_chain(FftPass& first, FftPass& second, const Device& device) {
  // The pass along contiguous rows is the first on the way to a spectrum, and the second on the way
  // back to real values.
  const bool to_real = second.kind == FftKind::kHalfToReal;
  if (!has_tile(first, !to_real) || !has_tile(second, to_real)) return false;

  const int64_t channels = smaller(first.inner_lines(), second.inner_lines());
  const FftPass& outer = first.inner_lines() > channels ? first : second;
  const int64_t planes = outer.lines() / outer.inner_lines();
  const bool can_group =
      std::gcd(channels, std::gcd(first.batch[0].size, second.batch[0].size)) % kChannelGroup == 0;
  const int64_t groups = can_group ? channels / kChannelGroup : 1;

  // A stack is the smallest number of planes that both passes cover in whole tiles.
  const auto points = [&](const FftPass& pass) {
    return pass.lines() / (planes * groups) * pass.core_length();
  };
  const int64_t per_stack =
      kChainTilePoints / std::gcd(std::gcd(points(first), points(second)), kChainTilePoints);
  Chain chain{points(first) * per_stack / kChainTilePoints,
              points(second) * per_stack / kChainTilePoints, ceil_div(planes * groups, per_stack),
              0};

  if (chain.tiles_per_step() > kMaxTilesPerStep) return false;

  // The lag is chosen so that the second pass seldom waits. A stack's last tile has most likely
  // finished once the GPU has started as many further blocks as it runs at once.
  chain.lag = chain.second_tiles +
              device.resident_chain_blocks * chain.second_tiles / chain.tiles_per_step();

  const int64_t bytes = first.lines() * first.axes[0].out_extent * kPointBytes;
  const int64_t plane_bytes = bytes / (planes * groups);
  // An array that fits in L2 stays there between two kernels too, so a chain would gain nothing.
  if (bytes <= device.l2_bytes) return false;
  // The planes that are between the two passes at any time must fit in L2.
  const int64_t waiting_bytes = plane_bytes * per_stack * chain.steps_behind();
  if (waiting_bytes > kMaxChainShareOfL2 * device.l2_bytes) return false;
  // If a row's length is not a multiple of a memory sector, neighbouring tiles write parts of the
  // same sector.
  const bool shares_sectors = outer.inner_lines() % kSectorPoints != 0;
  if (shares_sectors && plane_bytes > kMaxRaggedPlaneShareOfL2 * device.l2_bytes) return false;

  if (groups > 1) {
    group_channels(first, groups, planes);
    group_channels(second, groups, planes);
  }
  first.chain = chain;
  return true;
}

}  // namespace

void chain_passes(FftPlan& plan, const Device& device) {
  for (size_t i = 0; i + 1 < plan.passes.size(); ++i) {
    if (try_to_chain(plan.passes[i], plan.passes[i + 1], device)) ++i;
  }
}

}  // namespace jaxops
