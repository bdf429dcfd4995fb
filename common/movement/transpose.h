#pragma once

#include <string>
#include <vector>

#include "common/base/sizes.h"

namespace jaxops {

struct Transpose {
  const char* input;
  char* output;
  Shape shape, permutation;
  int64_t element_size;
  bool conjugate;  // Only ever set for complex elements.

  int64_t bytes() const { return product(shape) * element_size; }

  // The bits that conjugation flips in the low and in the high half of 16 bytes.
  uint64_t flip_low() const { return conjugate && element_size == 8 ? uint64_t{1} << 63 : 0; }
  uint64_t flip_high() const { return conjugate ? uint64_t{1} << 63 : 0; }
};

enum class TransposeKind {
  kCopy,     // Nothing moves.
  kRuns,     // The innermost axis stays, so whole runs move.
  kSwap,     // Input and output each have a vector's worth of innermost axes of their own.
  kShuffle,  // They do not: there is a tiny axis, or a batch of tiny matrices.
};

// Strides are in bytes. A tile takes `tile` of the axis's `size` elements; where that does not
// divide, the last tile steps back and overlaps its neighbour, so that all tiles have one shape.
struct TransposeAxis {
  int64_t size, in_stride, out_stride, tile;

  int64_t tile_count() const { return ceil_div(size, tile); }
};

struct TransposePlan {
  TransposeKind kind;
  int64_t element_size;             // Widened when the innermost axis stays.
  std::vector<TransposeAxis> axes;  // Merged; the output's innermost first.
  std::vector<int> input_order;     // Indices into `axes`, the input's innermost first.
  std::vector<int> output_order;    // The same for the output: 0, 1, 2 and so on.

  // How many leading axes of `order` make up one contiguous run of a tile.
  int run_rank(const std::vector<int>& order) const;
  int64_t run_bytes(const std::vector<int>& order) const;
  // The largest power of two that divides where all those runs start and end, in every tile.
  int64_t run_alignment(const std::vector<int>& order) const;
  int64_t tile_bytes() const;
  int64_t tile_count() const;
  std::string describe() const;
};

// Drops unit axes, merges those that stay adjacent and classifies what is left.
TransposePlan reduce_permutation(const Shape& shape, const Shape& permutation,
                                 int64_t element_size);

// Picks the tile of at most `budget` bytes with the longest runs in both input and output. Those
// in the output are about `output_weight` times as long.
void choose_tile(TransposePlan& plan, int64_t budget, int64_t output_weight = 1);

// For kSwap: how many innermost axes of the tile form the sides of a matrix to transpose. The
// sides share no axis, and both are zero unless each has at least a vector's worth of bytes.
struct SwapSides {
  int input_rank, output_rank;
};
SwapSides swap_sides(const TransposePlan& plan);

}  // namespace jaxops
