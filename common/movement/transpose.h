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
  bool conjugate;  // Set only for complex elements.

  int64_t bytes() const { return product(shape) * element_size; }

  // These return the bits that conjugation flips in the low and in the high half of 16 bytes.
  uint64_t flip_low() const { return conjugate && element_size == 8 ? uint64_t{1} << 63 : 0; }
  uint64_t flip_high() const { return conjugate ? uint64_t{1} << 63 : 0; }
};

enum class TransposeKind {
  kCopy,  // The elements keep their order.
  kRuns,  // The innermost axis stays innermost, so whole contiguous runs are copied.
  kSwap,  // The input's and the output's innermost axes are distinct, and each fill a vector.
  // The innermost axes fill no vector: there is a tiny axis, or a batch of tiny matrices.
  kShuffle,
};

// One axis of a transpose, with strides in bytes. A tile takes `tile` of the axis's `size`
// elements. If `tile` does not divide `size`, the last tile steps back and overlaps its neighbour,
// so that all tiles have one shape.
struct TransposeAxis {
  int64_t size, in_stride, out_stride, tile;

  int64_t tile_count() const { return ceil_div(size, tile); }
};

struct TransposePlan {
  TransposeKind kind;
  // The bytes in an element. Elements are merged into wider ones when the innermost axis stays
  // innermost.
  int64_t element_size;
  std::vector<TransposeAxis> axes;  // The axes after merging, with the output's innermost first.
  std::vector<int> input_order;     // Indices into `axes`, the input's innermost first.
  // Indices into `axes`, the output's innermost first, and so 0, 1, 2 and so on.
  std::vector<int> output_order;

  // Returns how many leading axes of `order` make up one contiguous run of a tile.
  int run_rank(const std::vector<int>& order) const;
  int64_t run_bytes(const std::vector<int>& order) const;
  // Returns the largest power of two that divides the start and the end of every run along `order`,
  // in every tile.
  int64_t run_alignment(const std::vector<int>& order) const;
  int64_t tile_bytes() const;
  int64_t tile_count() const;
  std::string describe() const;
};

// Starts a plan: drops unit axes, merges axes that stay adjacent, and picks the TransposeKind.
TransposePlan reduce_permutation(const Shape& shape, const Shape& permutation,
                                 int64_t element_size);

// Picks the tile of at most `budget` bytes with the longest runs in both input and output. The
// output's runs are about `output_weight` times as long as the input's.
void choose_tile(TransposePlan& plan, int64_t budget, int64_t output_weight = 1);

// The numbers of innermost tile axes, in the input and in the output, that form the two sides of
// the matrix that kSwap transposes. The sides share no axis, and both ranks are zero unless each
// side fills a vector.
struct SwapSides {
  int input_rank, output_rank;
};
SwapSides swap_sides(const TransposePlan& plan);

}  // namespace jaxops
