#include "common/fourier/chain.h"

#include <numeric>

namespace jaxops {
namespace {

constexpr int64_t kPointBytes = 8, kSectorPoints = kSectorBytes / kPointBytes;

// This many single-precision channels fill a cache line, so planes of more can be cut into groups.
constexpr int64_t kChannelGroup = kCacheLineBytes / sizeof(float);

// The kernel multiplies two such counts in 32 bits.
constexpr int64_t kMaxBlocksPerStep = 1 << 15;

bool has_tile(const FftPass& pass, bool may_be_rows) {
  const FftAxis& axis = pass.axes[0];
  const int64_t length = pass.core_length();
  const bool is_rows = axis.in_stride == 1 && axis.out_stride == 1;
  return pass.engine == FftEngine::kLines && (axis.length & (axis.length - 1)) == 0 &&
         length >= 1 << kMinChainBits && length <= 1 << kMaxChainBits &&
         smaller(axis.in_extent, axis.out_extent) > 1 && pass.lines() <= INT32_MAX / 2 &&
         larger(axis.in_stride, axis.out_stride) <= kMaxFixedStride &&
         (pass.inner_lines() > 1 || (is_rows && may_be_rows));
}

// Removes and returns the innermost loops, of `turns` turns in all.
std::vector<Loop> take_inner(std::vector<Loop>& loops, int64_t turns) {
  std::vector<Loop> inner;
  while (turns > 1) {
    Loop& loop = loops.front();
    const int64_t size = smaller(loop.size, turns);
    inner.push_back({size, loop.in_stride, loop.out_stride});
    loop = {loop.size / size, loop.in_stride * size, loop.out_stride * size};
    if (loop.size == 1) loops.erase(loops.begin());
    turns /= size;
  }
  return inner;
}

// Makes each group of channels a plane of its own.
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

// A plane is what spans both axes. The second pass needs whole planes from the first.
bool try_to_chain(FftPass& first, FftPass& second, const Device& device) {
  // Rows come first on the way to a spectrum, and last on the way back to real values.
  const bool to_real = second.kind == FftKind::kHalfToReal;
  if (!has_tile(first, !to_real) || !has_tile(second, to_real)) return false;

  const int64_t channels = smaller(first.inner_lines(), second.inner_lines());
  const FftPass& outer = first.inner_lines() > channels ? first : second;
  const int64_t planes = outer.lines() / outer.inner_lines();
  const bool can_group =
      std::gcd(channels, std::gcd(first.batch[0].size, second.batch[0].size)) % kChannelGroup == 0;
  const int64_t groups = can_group ? channels / kChannelGroup : 1;

  // A chunk is the fewest planes that both passes cover in whole tiles.
  const auto points = [&](const FftPass& pass) {
    return pass.lines() / (planes * groups) * pass.core_length();
  };
  const int64_t per_chunk =
      kChainTilePoints / std::gcd(std::gcd(points(first), points(second)), kChainTilePoints);
  Chain chain{points(first) * per_chunk / kChainTilePoints,
              points(second) * per_chunk / kChainTilePoints, ceil_div(planes * groups, per_chunk),
              0};

  if (chain.blocks_per_step() > kMaxBlocksPerStep) return false;

  // A chunk is done by the time that the GPU has started as many further blocks as it holds.
  const int64_t resident = device.multiprocessors * kChainBlocksPerMultiprocessor;
  chain.lag = chain.second_tiles + resident * chain.second_tiles / chain.blocks_per_step();

  const int64_t bytes = first.lines() * first.axes[0].out_extent * kPointBytes;
  const int64_t plane_bytes = bytes / (planes * groups);
  // A smaller array stays in L2 by itself. The rest of L2 is for the input and output.
  if (bytes <= device.l2_bytes) return false;
  if (plane_bytes * per_chunk * chain.steps_behind() > device.l2_bytes * 2 / 3) return false;
  // Where rows begin within a sector, two tiles write each sector, which only small planes repay.
  if (outer.inner_lines() % kSectorPoints != 0 && plane_bytes > device.l2_bytes / 32) return false;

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
