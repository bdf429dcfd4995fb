// The three ways to move one tile of a transpose. Each works out its offsets once per call, so
// that moving a tile takes no index arithmetic beyond table look-ups.
#pragma once

#include <functional>
#include <vector>

#include "common/movement/transpose.h"
#include "cpu/kernels/movement/prefetcher.h"

namespace jaxops::JAXOPS_ISA {

// A TileMover moves the tile that starts at `in` to `out`, and tells the prefetcher of its
// progress.
using TileMover = std::function<void(const char* in, char* out, Prefetcher&)>;

// Returns a mover that copies runs or single elements, one at a time.
TileMover run_mover(const Transpose& problem, const TransposePlan& plan);
// Returns a mover that transposes square blocks in registers.
TileMover swap_mover(const Transpose& problem, const TransposePlan& plan);
// Returns a mover that assembles each vector of output from a few loads and shuffles.
TileMover shuffle_mover(const Transpose& problem, const TransposePlan& plan);

// Returns the offset, on the side that `stride` selects, of every position of the tile along
// `axes`. The first axis varies fastest.
inline std::vector<int64_t> tile_offsets(const TransposePlan& plan, const std::vector<int>& axes,
                                         int64_t TransposeAxis::* stride) {
  int64_t count = 1, inner = 1;
  for (int index : axes) count *= plan.axes[index].tile;
  std::vector<int64_t> offsets(count);
  for (int index : axes) {
    const int64_t step = plan.axes[index].*stride, extent = plan.axes[index].tile;
    for (int64_t i = 0; i < inner; ++i) {
      const int64_t start = offsets[i];
      for (int64_t k = 1; k < extent; ++k) offsets[k * inner + i] = start + k * step;
    }
    inner *= extent;
  }
  return offsets;
}

// Returns the input and output offsets of every position of the tile along `axes`.
inline std::vector<Offsets> tile_offsets(const TransposePlan& plan, const std::vector<int>& axes) {
  const std::vector<int64_t> in = tile_offsets(plan, axes, &TransposeAxis::in_stride),
                             out = tile_offsets(plan, axes, &TransposeAxis::out_stride);
  std::vector<Offsets> offsets(in.size());
  for (size_t i = 0; i < in.size(); ++i) offsets[i] = {in[i], out[i]};
  return offsets;
}

inline std::vector<int> slice(const std::vector<int>& order, size_t begin, size_t end = SIZE_MAX) {
  return {order.begin() + begin, order.begin() + std::min(end, order.size())};
}

}  // namespace jaxops::JAXOPS_ISA
