// The three ways to move one tile of a transpose. Each works out its offsets once per call, so
// that moving a tile takes no index arithmetic beyond table look-ups.
#pragma once

#include <functional>
#include <vector>

#include "common/movement/transpose.h"

namespace jaxops::JAXOPS_ISA {

// Moves the tile that starts at `in` to `out`.
using TileMover = std::function<void(const char* in, char* out, char* staging)>;

struct Mover {
  TileMover move;
  int64_t staging_bytes = 0;
};

// Copies runs or single elements, one at a time.
TileMover run_mover(const Transpose& problem, const TransposePlan& plan);
// Transposes square blocks in registers.
Mover swap_mover(const Transpose& problem, const TransposePlan& plan);
// Assembles each vector of output from a few loads and shuffles.
TileMover shuffle_mover(const Transpose& problem, const TransposePlan& plan);

// The offsets of every position of the tile along `axes`, the first of which varies fastest.
inline std::vector<Offsets> tile_offsets(const TransposePlan& plan, const std::vector<int>& axes) {
  std::vector<Offsets> offsets{{0, 0}};
  for (int index : axes) {
    const TransposeAxis& axis = plan.axes[index];
    const size_t inner = offsets.size();
    offsets.resize(inner * axis.tile);
    for (size_t i = inner; i < offsets.size(); ++i) {
      offsets[i] = {offsets[i - inner].in + axis.in_stride,
                    offsets[i - inner].out + axis.out_stride};
    }
  }
  return offsets;
}

inline std::vector<int> slice(const std::vector<int>& order, size_t begin, size_t end = SIZE_MAX) {
  return {order.begin() + begin, order.begin() + std::min(end, order.size())};
}

}  // namespace jaxops::JAXOPS_ISA
