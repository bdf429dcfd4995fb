// Permutes the axes of an array. The array is cut into tiles of one shape, small enough to stay in
// cache and with long contiguous runs in both the input and the output. This file picks the tile
// and walks over the tiles; transpose_tile.h has the ways to move one.
//
// A large array keeps main memory at work all the time. While one tile is permuted into a buffer
// and streamed out from there, the next is prefetched:
//
//   in cache    | permute 1 | stream 1 | permute 2 | stream 2 |
//   prefetch    |        input 2       |        input 3       |
#include <cmath>

#include "common/base/coverage.h"
#include "common/base/element.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/movement/transpose_side.h"
#include "cpu/kernels/movement/transpose_tile.h"
#include "cpu/kernels/simd/simd.h"
#include "cpu/runtime/memory.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {
namespace {

// Counts through the tiles in the output's order.
class TileCursor {
 public:
  TileCursor(const TransposePlan& plan, int64_t tile) {
    for (const TransposeAxis& axis : plan.axes) {
      if (axis.tile == axis.size) continue;
      levels_[rank_] = {axis, 0};
      seek(levels_[rank_++], tile % axis.tile_count() * axis.tile);
      tile /= axis.tile_count();
    }
  }

  Offsets origin() const { return origin_; }

  // Moves to the next tile, and from the last tile back to the first.
  void advance() {
    for (int i = 0; i < rank_; ++i) {
      const int64_t next = levels_[i].start + levels_[i].axis.tile;
      const bool wraps = next == levels_[i].axis.size;
      seek(levels_[i], wraps ? 0 : next);
      if (!wraps) break;
    }
  }

 private:
  struct Level {
    TransposeAxis axis;
    int64_t start;
  };

  void seek(Level& level, int64_t start) {
    start = smaller(start, level.axis.size - level.axis.tile);
    origin_.in += (start - level.start) * level.axis.in_stride;
    origin_.out += (start - level.start) * level.axis.out_stride;
    level.start = start;
  }

  Level levels_[kMaxMergedAxes];
  int rank_ = 0;
  Offsets origin_{0, 0};
};

// The parts of a transpose's work that are set up once and shared by all tiles.
struct Pipeline {
  TileSide input, output;
  TileMover move;

  // Returns one worker's memory: both staged sides, followed by the list of cache lines to
  // prefetch.
  int64_t scratch_bytes() const {
    const int64_t lines = input.prefetched_lines() + output.prefetched_lines() + 1;
    return input.staged_bytes() + output.staged_bytes() +
           round_up(lines * sizeof(char*), kCacheLine);
  }
};

// The level of the memory hierarchy in which an array is likely to lie, given its size.
enum class Distance { kNearCache, kFarCache, kMemory };

Distance distance_of(const Transpose& problem, const TransposePlan& plan) {
  // A plain copy is left to the hardware's prefetchers.
  if (plan.kind == TransposeKind::kCopy) return Distance::kNearCache;
  if (problem.bytes() > max_cached_array_bytes()) return Distance::kMemory;
  const bool is_near = problem.bytes() <= cpu_tuning::kMaxNearArrayBytes || last_cache_is_near();
  return is_near ? Distance::kNearCache : Distance::kFarCache;
}

// Chooses a tile, and then gives an axis a nearby extent if that divides it more evenly, because
// the elements where tiles overlap are moved twice.
void choose_even_tile(TransposePlan& plan, int64_t budget) {
  using namespace cpu_tuning;
  choose_tile(plan, budget);
  for (TransposeAxis& axis : plan.axes) {
    const int64_t first = axis.tile, count = axis.tile_count();
    const int64_t limit = kMaxTileGrowth * budget / (plan.tile_bytes() / first);
    const auto cost = [&](int64_t extent) {
      const double overlap = static_cast<double>(round_up(axis.size, extent)) / axis.size - 1;
      return overlap + kCostOfTileDoubling * std::abs(std::log2(double(extent) / first));
    };
    // An inner axis keeps its extent, which fills whole vectors.
    const bool is_inner = smaller(axis.in_stride, axis.out_stride) < kCacheLine;
    if (is_inner || cost(first) <= kMaxIgnoredOverlap) continue;
    for (int64_t tiles = count / 2; tiles <= 2 * count; ++tiles) {
      const int64_t extent = ceil_div(axis.size, tiles);
      if (extent <= limit && cost(extent) < cost(axis.tile)) axis.tile = extent;
    }
  }
}

// Whether the input rows of a swap evict each other from the cache. With narrow elements, a step
// reads a small part of a cache line from each of many rows, and at a critical stride those cache
// lines are evicted before the rest of them is read.
bool rows_conflict(const TransposePlan& plan) {
  return plan.kind == TransposeKind::kSwap && plan.element_size <= 2 &&
         plan.axes[0].in_stride % cpu_tuning::kCriticalStrideBytes == 0 &&
         plan.axes[0].tile >= cpu_tuning::kMinConflictingLines &&
         plan.run_bytes(plan.input_order) >= kCacheLine;
}

// Whether one side of a tile needs software prefetching. From a far cache, the hardware fetches a
// few runs well enough. A shuffle is the exception, because its first pass over a tile would do all
// the waiting.
bool needs_prefetching(const TransposePlan& plan, const std::vector<int>& order,
                       Distance distance) {
  if (distance != Distance::kFarCache) return distance == Distance::kMemory;
  return plan.kind == TransposeKind::kShuffle ||
         plan.tile_bytes() / plan.run_bytes(order) > cpu_tuning::kMaxFollowedRuns;
}

Pipeline make_pipeline(const Transpose& problem, TransposePlan plan) {
  using Prefetch = TileSide::Prefetch;
  const Distance distance = distance_of(problem, plan);
  const bool streams = kHasStreamingStores && distance == Distance::kMemory;
  const bool stages_input = rows_conflict(plan);
  if (streams) cover("transpose: streamed");
  if (stages_input) cover("transpose: staged input");
  const auto prefetch = [&](const std::vector<int>& order) {
    return needs_prefetching(plan, order, distance) ? Prefetch::kAllLines : Prefetch::kNothing;
  };
  TileSide input(plan, plan.input_order, &TransposeAxis::in_stride, prefetch(plan.input_order),
                 stages_input);
  TileSide output(plan, plan.output_order, &TransposeAxis::out_stride,
                  streams ? Prefetch::kPartialLines : prefetch(plan.output_order), streams);
  const auto make_mover = plan.kind == TransposeKind::kSwap      ? swap_mover
                          : plan.kind == TransposeKind::kShuffle ? shuffle_mover
                                                                 : run_mover;
  return {std::move(input), std::move(output), make_mover(problem, plan)};
}

void move_tiles(const Transpose& problem, const TransposePlan& plan, const Pipeline& pipeline,
                char* scratch, Range tiles) {
  const auto& [input, output, move] = pipeline;
  char *const staged_input = scratch, *const staged_output = scratch + input.staged_bytes();
  auto* const list = reinterpret_cast<const char**>(staged_output + output.staged_bytes());
  const int64_t tile_bytes = plan.tile_bytes();
  TileCursor cursor(plan, tiles.begin);
  for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
    const char* in = problem.input + cursor.origin().in;
    char* const out = problem.output + cursor.origin().out;
    cursor.advance();
    // A streamed output prefetches only the cache lines that it writes in part. Those are not
    // needed until after the move, so they are this tile's and not the next one's.
    const char** end =
        output.list_lines(output.is_staged() ? out : problem.output + cursor.origin().out, list);
    end = input.list_lines(problem.input + cursor.origin().in, end);
    *end = in;
    Prefetcher prefetcher(list, end);
    prefetcher.spread_over(tile_bytes * (1 + input.is_staged() + output.is_staged()));

    if (input.is_staged()) input.read(std::exchange(in, staged_input), staged_input, prefetcher);
    move(in, output.is_staged() ? staged_output : out, prefetcher);
    if (output.is_staged()) {
      // The pace is set again, because overlapping steps have reported more bytes than the tile
      // has.
      prefetcher.spread_over(tile_bytes);
      output.stream(staged_output, out, prefetcher);
    }
  }
  if (output.is_staged()) finish_streaming();
}

// Transposes element by element, for arrays so small that planning would take longer than moving
// them.
template <class T>
void move_elements(const Transpose& problem, const int64_t* in_strides, size_t axis, const char* in,
                   char*& out) {
  const int64_t source = problem.permutation[axis];
  for (int64_t i = 0; i < problem.shape[source]; ++i, in += in_strides[source] * sizeof(T)) {
    if (axis + 1 < problem.shape.size()) {
      move_elements<T>(problem, in_strides, axis + 1, in, out);
    } else {
      store(std::exchange(out, out + sizeof(T)), load<T>(in));
    }
  }
}

}  // namespace

TransposePlan plan_transpose(const Transpose& problem) {
  TransposePlan plan = reduce_permutation(problem.shape, problem.permutation, problem.element_size);
  const int64_t budget = distance_of(problem, plan) == Distance::kFarCache
                             ? cpu_tuning::kSmallTileBytes
                             : cpu_tuning::kTileBytes;
  if (plan.kind == TransposeKind::kSwap) {
    choose_even_tile(plan, budget);
    if (swap_sides(plan).input_rank > 0) return plan;
    plan.kind = TransposeKind::kShuffle;
  }
  choose_even_tile(plan,
                   plan.kind == TransposeKind::kShuffle ? cpu_tuning::kSmallTileBytes : budget);
  return plan;
}

void transpose(const Transpose& problem, const Threads& threads) {
  if (product(problem.shape) <= cpu_tuning::kMaxUnplannedElements && !problem.shape.empty() &&
      !problem.conjugate) {
    cover("transpose: unplanned");
    return with_element_type(problem.element_size, [&](auto element) {
      char* out = problem.output;
      move_elements<decltype(element)>(problem, row_major_strides(problem.shape).data(), 0,
                                       problem.input, out);
    });
  }
  const TransposePlan plan = plan_transpose(problem);
  const Pipeline pipeline = make_pipeline(problem, plan);
  const int workers = threads.workers_for(problem.bytes());
  const int64_t share = pipeline.scratch_bytes();
  const Scratch scratch(workers * share);
  // Where tiles overlap, two workers may store the same bytes to the same place.
  threads.for_ranges(workers, plan.tile_count(), [&](int worker, int64_t begin, int64_t end) {
    move_tiles(problem, plan, pipeline, scratch.data() + worker * share, {begin, end});
  });
}

}  // namespace jaxops::JAXOPS_ISA
