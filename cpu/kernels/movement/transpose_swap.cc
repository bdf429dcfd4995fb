// Moves a tile as a stack of matrices, transposing square blocks in registers. A block is one
// subvector wide, and a wider vector holds several blocks from rows further down:
//
//   input rows        loaded vectors            stored vectors
//   a0 a1             | a0 a1 | c0 c1 |         | a0 b0 | c0 d0 |
//   b0 b1      ->     | b0 b1 | d0 d1 |   ->    | a1 b1 | c1 d1 |
//   c0 c1
//   d0 d1
#include <algorithm>

#include "common/base/coverage.h"
#include "common/base/element.h"
#include "cpu/kernels/movement/transpose_tile.h"
#include "cpu/kernels/simd/simd.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {
namespace {

// Describes a tile as a stack of matrices. Each row is contiguous in the input, and each column in
// the output.
struct SwapTile {
  // The offset of each row in the input, and of each column in the output.
  std::vector<int64_t> rows, columns;
  std::vector<Offsets> matrices;
  uint64_t flips[2];  // The bits that conjugation flips in the halves of a subvector.
};

// The lane type for elements of `Size` bytes. An element of 16 bytes takes two lanes.
template <int Size>
using Lane = std::conditional_t<Size <= 2, std::conditional_t<Size == 1, uint8_t, uint16_t>,
                                std::conditional_t<Size == 4, uint32_t, uint64_t>>;

// Transposes one tile. Each step moves `Blocks` blocks that lie side by side, with vectors of
// `Bytes`. If `Steps` is not zero, that many steps cover all rows, and the rows' offsets stay in
// registers.
template <int Size, int Bytes, int Blocks, int Steps>
void swap_tile(const SwapTile& tile, const char* in, char* out, Prefetcher& shared) {
  using V = Vector<Lane<Size>, Bytes>;
  constexpr int kSide = kSubvectorBytes / Size, kRows = Bytes / Size, kColumns = kSide * Blocks;
  Prefetcher prefetcher = shared;
  const int64_t row_count = tile.rows.size(), column_count = tile.columns.size();
  const int64_t *const rows = tile.rows.data(), *const columns = tile.columns.data();
  const V flips = Size >= 8 ? load_subvectors<V>([&](int) { return tile.flips; }) : V{};
  int64_t first_rows[kRows], last_rows[kRows];
  for (int i = 0; Steps > 0 && i < kRows; ++i) {
    first_rows[i] = rows[i], last_rows[i] = rows[row_count - kRows + i];
  }
  for (const Offsets matrix : tile.matrices) {
    for_each_block(column_count, kColumns, [&](int64_t column) __attribute__((always_inline)) {
      const char* const from = in + matrix.in + column * Size;
      char* to[kColumns];
#pragma GCC unroll 16
      for (int i = 0; i < kColumns; ++i) to[i] = out + matrix.out + columns[column + i];
      const auto step = [&](int64_t row, const int64_t* starts) __attribute__((always_inline)) {
        V blocks[Blocks][kSide];
#pragma GCC unroll 16
        for (int k = 0; k < kColumns; ++k) {
          const int i = k / Blocks, block = k % Blocks;
          blocks[block][i] = load_subvectors<V>([&](int subvector) {
            return from + starts[subvector * kSide + i] + block * kSubvectorBytes;
          });
        }
#pragma GCC unroll 4
        for (int block = 0; block < Blocks; ++block) {
          transpose_subvectors(blocks[block]);
#pragma GCC unroll 16
          for (int i = 0; i < kSide; ++i) {
            store(to[block * kSide + i] + row * Size, blocks[block][i] ^ flips);
          }
        }
      };
      if constexpr (Steps > 0) {
        step(0, first_rows);
        if constexpr (Steps == 2) step(row_count - kRows, last_rows);
        prefetcher.moved(row_count * kColumns * Size);
      } else {
        for_each_block(row_count, kRows, [&](int64_t row) __attribute__((always_inline)) {
          step(row, rows + row);
          prefetcher.moved(kRows * kColumns * Size);
        });
      }
    });
  }
  shared = prefetcher;
}

// Returns the mover with the widest step that suits the matrix. The search starts from a step that
// is a cache line wide, if registers can hold its columns' addresses, and narrows it.
template <int Size, int Bytes = kVectorBytes,
          int Blocks = (Size >= 8   ? 4
                        : Size == 4 ? 2
                                    : 1)>
TileMover make_mover(SwapTile tile) {
  const int64_t column_bytes = tile.rows.size() * Size, row_bytes = tile.columns.size() * Size;
  if constexpr (Bytes > larger(kSubvectorBytes, 2 * Size)) {
    if (column_bytes < Bytes) return make_mover<Size, Bytes / 2, Blocks>(std::move(tile));
  }
  if constexpr (Blocks > 1) {
    constexpr int64_t kWidth = Blocks * kSubvectorBytes;
    constexpr double kMaxOverlap =
        Bytes == 64 ? cpu_tuning::kMaxWideSwapOverlap : cpu_tuning::kMaxSwapOverlap;
    if (row_bytes < kWidth ||
        round_up(row_bytes, kWidth) > kMaxOverlap * round_up(row_bytes, kSubvectorBytes)) {
      return make_mover<Size, Bytes, Blocks / 2>(std::move(tile));
    }
  }
  auto kernel = swap_tile<Size, Bytes, Blocks, 0>;
  if constexpr (Bytes / Size <= cpu_tuning::kMaxRowsInRegisters / 2) {
    if (column_bytes <= 2 * Bytes) kernel = swap_tile<Size, Bytes, Blocks, 2>;
    if (column_bytes == Bytes) kernel = swap_tile<Size, Bytes, Blocks, 1>;
  }
  return [tile = std::move(tile), kernel](const char* in, char* out, Prefetcher& prefetcher) {
    kernel(tile, in, out, prefetcher);
  };
}

}  // namespace

TileMover swap_mover(const Transpose& problem, const TransposePlan& plan) {
  cover("transpose: swap");
  const SwapSides sides = swap_sides(plan);
  const std::vector<int> row_axes = slice(plan.output_order, 0, sides.output_rank);
  const std::vector<int> column_axes = slice(plan.input_order, 0, sides.input_rank);
  // The other axes are walked in the input's order, since a load that misses the cache waits longer
  // than a store.
  std::vector<int> other_axes;
  for (int axis : slice(plan.input_order, sides.input_rank)) {
    if (std::count(row_axes.begin(), row_axes.end(), axis) == 0) other_axes.push_back(axis);
  }
  SwapTile tile{tile_offsets(plan, row_axes, &TransposeAxis::in_stride),
                tile_offsets(plan, column_axes, &TransposeAxis::out_stride),
                tile_offsets(plan, other_axes),
                {problem.flip_low(), problem.flip_high()}};
  TileMover move;
  with_element_type(plan.element_size,
                    [&](auto element) { move = make_mover<sizeof(element)>(std::move(tile)); });
  return move;
}

}  // namespace jaxops::JAXOPS_ISA
