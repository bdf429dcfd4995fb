#include "common/movement/transpose.h"

#include <algorithm>
#include <numeric>

#include "common/base/errors.h"

namespace jaxops {
namespace {

constexpr int64_t kVectorBytes = 16;
constexpr int64_t kRunAlignment = 128;

// Grows the tile until its runs along `order` have `run_bytes`, or as near below as they can.
// Returns the axis at which the run ends, or -1 if it spans the array.
int extend_run(TransposePlan& plan, const std::vector<int>& order, int64_t run_bytes) {
  int64_t inner = plan.element_size;
  for (int index : order) {
    TransposeAxis& axis = plan.axes[index];
    const int64_t wanted = larger(run_bytes / inner, 1);
    axis.tile = larger(axis.tile, smaller(wanted, axis.size));
    if (axis.tile < axis.size) return index;
    inner *= axis.size;
  }
  return -1;
}

void set_runs(TransposePlan& plan, int64_t input_bytes, int64_t output_bytes) {
  for (TransposeAxis& axis : plan.axes) axis.tile = 1;
  extend_run(plan, plan.input_order, input_bytes);
  extend_run(plan, plan.output_order, output_bytes);
}

// Returns the largest tile extent up to `limit` that keeps tiles aligned, evened out so that the
// last tile overlaps its neighbour as little as possible.
int64_t even_extent(const TransposeAxis& axis, int64_t stride, int64_t limit) {
  if (limit >= axis.size) return axis.size;
  int64_t granule = kRunAlignment / std::gcd(kRunAlignment, stride);
  while (granule > limit) granule /= 2;
  for (;; granule /= 2) {
    const int64_t count = ceil_div(axis.size, limit / granule * granule);
    const int64_t extent = round_up(ceil_div(axis.size, count), granule);
    if (granule == 1 || extent * count <= axis.size + axis.size / 16) return extent;
  }
}

}  // namespace

int TransposePlan::run_rank(const std::vector<int>& order) const {
  int rank = 0;
  for (int index : order) {
    if (axes[index].tile > 1) ++rank;
    if (axes[index].tile < axes[index].size) break;
  }
  return rank;
}

int64_t TransposePlan::run_bytes(const std::vector<int>& order) const {
  int64_t bytes = element_size;
  for (int i = 0, rank = run_rank(order); i < rank; ++i) bytes *= axes[order[i]].tile;
  return bytes;
}

int64_t TransposePlan::run_alignment(const std::vector<int>& order) const {
  int64_t bits = run_bytes(order);
  const size_t rank = run_rank(order);
  for (size_t i = 0; i < order.size(); ++i) {
    const TransposeAxis& axis = axes[order[i]];
    const int64_t stride = &order == &input_order ? axis.in_stride : axis.out_stride;
    bits |= i < rank ? (axis.size - axis.tile) * stride : stride;
  }
  return bits & -bits;
}

int64_t TransposePlan::tile_bytes() const {
  int64_t bytes = element_size;
  for (const TransposeAxis& axis : axes) bytes *= axis.tile;
  return bytes;
}

int64_t TransposePlan::tile_count() const {
  int64_t count = 1;
  for (const TransposeAxis& axis : axes) count *= axis.tile_count();
  return count;
}

std::string TransposePlan::describe() const {
  static const char* const kNames[] = {"copy", "runs", "swap", "shuffle"};
  std::string text = concat(kNames[static_cast<int>(kind)], " of ", element_size,
                            "-byte elements; tile/size of each output axis:");
  for (size_t i = axes.size(); i-- > 0;) text += concat(" ", axes[i].tile, "/", axes[i].size);
  return text;
}

TransposePlan reduce_permutation(const Shape& shape, const Shape& permutation,
                                 int64_t element_size) {
  const Shape strides = row_major_strides(shape);
  std::vector<Loop> loops;
  int64_t out_stride = element_size;
  for (size_t i = shape.size(); i-- > 0;) {
    const int64_t source = permutation[i];
    add_outer_loop(loops, {shape[source], strides[source] * element_size, out_stride});
    out_stride *= shape[source];
  }

  const bool is_copy = loops.size() <= 1;
  if (!loops.empty() && loops[0].in_stride == element_size) {
    const int64_t run = loops[0].size * element_size;
    element_size = std::gcd(run, kVectorBytes);
    loops[0] = {run / element_size, element_size, element_size};
    if (loops[0].size == 1) loops.erase(loops.begin());
  }

  TransposePlan plan{TransposeKind::kCopy, element_size, {}, {}, {}};
  for (const Loop& loop : loops) {
    plan.axes.push_back({loop.size, loop.in_stride, loop.out_stride, loop.size});
  }
  plan.output_order.resize(loops.size());
  std::iota(plan.output_order.begin(), plan.output_order.end(), 0);
  plan.input_order = plan.output_order;
  std::sort(plan.input_order.begin(), plan.input_order.end(),
            [&](int a, int b) { return loops[a].in_stride < loops[b].in_stride; });

  if (is_copy) return plan;
  const bool innermost_stays = plan.input_order[0] == 0;
  if (innermost_stays) {
    plan.kind = TransposeKind::kRuns;
  } else {
    plan.kind = swap_sides(plan).input_rank > 0 ? TransposeKind::kSwap : TransposeKind::kShuffle;
  }
  return plan;
}

void choose_tile(TransposePlan& plan, int64_t budget, int64_t output_weight) {
  for (TransposeAxis& axis : plan.axes) axis.tile = axis.size;
  if (plan.tile_bytes() <= budget) return;

  int64_t fits = plan.element_size, too_long = budget * output_weight + 1;
  while (too_long - fits > 1) {
    const int64_t run_bytes = (fits + too_long) / 2;
    set_runs(plan, run_bytes / output_weight, run_bytes);
    (plan.tile_bytes() <= budget ? fits : too_long) = run_bytes;
  }
  set_runs(plan, fits / output_weight, fits);

  // The calls below align the input run, give the output run as much of the budget as that leaves,
  // and then give the remainder to the input run.
  auto refit = [&](const std::vector<int>& order, bool may_grow) {
    const int index = extend_run(plan, order, 0);
    if (index < 0) return;
    TransposeAxis& axis = plan.axes[index];
    const int64_t limit = may_grow ? budget / (plan.tile_bytes() / axis.tile) : axis.tile;
    axis.tile =
        even_extent(axis, &order == &plan.input_order ? axis.in_stride : axis.out_stride, limit);
  };
  refit(plan.input_order, false);
  refit(plan.output_order, true);
  refit(plan.input_order, true);
}

SwapSides swap_sides(const TransposePlan& plan) {
  const int input_limit = plan.run_rank(plan.input_order);
  const int output_limit = plan.run_rank(plan.output_order);
  SwapSides best{0, 0};
  std::pair<int64_t, int64_t> best_bytes{kVectorBytes - 1, INT64_MAX};
  int64_t output_bytes = plan.element_size;
  for (int output_rank = 1; output_rank <= output_limit; ++output_rank) {
    output_bytes *= plan.axes[output_rank - 1].tile;
    int input_rank = 0;
    int64_t input_bytes = plan.element_size;
    while (input_rank < input_limit && plan.input_order[input_rank] >= output_rank) {
      input_bytes *= plan.axes[plan.input_order[input_rank++]].tile;
    }
    const std::pair<int64_t, int64_t> bytes = std::minmax(input_bytes, output_bytes);
    if (bytes > best_bytes) {
      best_bytes = bytes;
      best = {input_rank, output_rank};
    }
  }
  return best;
}

}  // namespace jaxops
