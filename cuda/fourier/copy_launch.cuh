// Adds the passes of cuda/device/copy_pass.cuh to a plan.
#pragma once

#include "cuda/device/copy_pass.cuh"
#include "cuda/runtime/loop_nest.cuh"
#include "cuda/runtime/plan.h"

namespace jaxops {

template <class G>
Grid copy_grid(int64_t elements) {
  using cuda_tuning::kMoveThreads;
  return {ceil_div(elements, G::kCount * kMoveThreads), kMoveThreads, 0, /*launches_early=*/true};
}

// Adds a copy whose geometry G is an InOrder. The `inner_lines` lie side by side in memory, so they
// go to neighbouring threads.
template <class T, class G, class Load, class Store>
void add_copy(Plan& plan, const Load& load, const Store& store, int64_t lines, int64_t length,
              int64_t inner_lines) {
  using Index = typename G::Index;
  const int64_t points = Store::kAccess == Access::kMirrored ? length / 2 + 1 : length;
  const G geometry{{static_cast<Index>(length), static_cast<Index>(lines)},
                   Divisor<Index>(points),
                   Divisor<Index>(inner_lines)};
  plan.launch(copy_kernel<T, G, Load, Store>, copy_grid<G>(lines * points),
              {geometry, load, store});
}

// Adds a copy between an array in which `inner_lines` lie side by side and one in which lines are
// contiguous. The tile is square, unless there are too few such lines or too few points.
template <class T, class Index, class Load, class Store>
void add_transposing_copy(Plan& plan, const Load& load, const Store& store, int64_t lines,
                          int64_t length, int64_t inner_lines, bool reads_across_lines) {
  const auto line_bits = static_cast<int>(larger(smaller(ceil_log2(inner_lines), kCopyTileBits / 2),
                                                 kCopyTileBits - ceil_log2(length)));
  const int64_t point_tiles = ceil_div(length, 1 << (kCopyTileBits - line_bits));
  const Transposed<Index> geometry{{static_cast<Index>(length), static_cast<Index>(lines)},
                                   reads_across_lines,
                                   line_bits,
                                   Divisor<Index>(point_tiles)};
  plan.launch(transposing_copy_kernel<T, Index, Load, Store>,
              {point_tiles * ceil_div(lines, 1 << line_bits), cuda_tuning::kMoveThreads, 0,
               /*launches_early=*/true},
              {geometry, load, store});
}

}  // namespace jaxops
