// Permutes the axes of an array. The array is cut into tiles of one shape, small enough to stay in
// cache and with long contiguous runs in both the input and the output. This file picks the tile
// and walks over the tiles; transpose_tile.h has the ways to move one.
#include "common/base/element.h"
#include "common/base/routes.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/movement/transpose_tile.h"
#include "cpu/kernels/simd/simd.h"
#include "cpu/runtime/memory.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {
namespace {

// Moves tiles [begin, end), counted in the output's order.
void move_tiles(const Transpose& problem, const TransposePlan& plan, const TileMover& move,
                char* staging, int64_t begin, int64_t end) {
  struct Cursor {
    TransposeAxis axis;
    int64_t start;
  };
  Cursor cursors[kMaxMergedAxes];
  int rank = 0;
  const char* in = problem.input;
  char* out = problem.output;
  const auto seek = [&](Cursor& cursor, int64_t start) {
    start = smaller(start, cursor.axis.size - cursor.axis.tile);
    in += (start - cursor.start) * cursor.axis.in_stride;
    out += (start - cursor.start) * cursor.axis.out_stride;
    cursor.start = start;
  };
  int64_t rest = begin;
  for (const TransposeAxis& axis : plan.axes) {
    if (axis.tile == axis.size) continue;
    cursors[rank] = {axis, 0};
    seek(cursors[rank++], rest % axis.tile_count() * axis.tile);
    rest /= axis.tile_count();
  }
  for (int64_t tile = begin; tile < end; ++tile) {
    move(in, out, staging);
    for (int i = 0; i < rank; ++i) {
      const int64_t next = cursors[i].start + cursors[i].axis.tile;
      const bool wraps = next == cursors[i].axis.size;
      seek(cursors[i], wraps ? 0 : next);
      if (!wraps) break;
    }
  }
}

// For arrays so small that planning would take longer than moving them.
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
  if (plan.kind == TransposeKind::kSwap) {
    const bool cached = problem.bytes() <= cpu_tuning::kMaxCachedArrayBytes;
    choose_tile(plan, cached ? cpu_tuning::kCachedSwapTileBytes : cpu_tuning::kSwapTileBytes);
    if (swap_sides(plan).input_rank > 0) return plan;
    plan.kind = TransposeKind::kShuffle;
  }
  choose_tile(plan, plan.kind == TransposeKind::kShuffle ? cpu_tuning::kShuffleTileBytes
                                                         : cpu_tuning::kRunTileBytes);
  return plan;
}

void transpose(const Transpose& problem, const Threads& threads) {
  if (product(problem.shape) <= cpu_tuning::kMaxUnplannedElements && !problem.shape.empty() &&
      !problem.conjugate) {
    take_route("transpose: unplanned");
    return with_element_type(problem.element_size, [&](auto element) {
      char* out = problem.output;
      move_elements<decltype(element)>(problem, row_major_strides(problem.shape).data(), 0,
                                       problem.input, out);
    });
  }
  const TransposePlan plan = plan_transpose(problem);
  const Mover mover = plan.kind == TransposeKind::kSwap      ? swap_mover(problem, plan)
                      : plan.kind == TransposeKind::kShuffle ? Mover{shuffle_mover(problem, plan)}
                                                             : Mover{run_mover(problem, plan)};
  const int workers = threads.workers_for(problem.bytes());
  const Scratch staging(workers * mover.staging_bytes);
  // Where tiles overlap, two workers may store the same bytes to the same place.
  threads.for_ranges(workers, plan.tile_count(), [&](int worker, int64_t begin, int64_t end) {
    move_tiles(problem, plan, mover.move, staging.data() + worker * mover.staging_bytes, begin,
               end);
  });
}

}  // namespace jaxops::JAXOPS_ISA
