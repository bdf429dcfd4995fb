// Moves a tile as a stack of matrices, transposing square blocks in registers. A block is one
// subvector wide, and a wider vector holds several blocks from rows further down:
//
//   input rows        loaded vectors            stored vectors
//   a0 a1             | a0 a1 | c0 c1 |         | a0 b0 | c0 d0 |
//   b0 b1      ->     | b0 b1 | d0 d1 |   ->    | a1 b1 | c1 d1 |
//   c0 c1
//   d0 d1
#include <algorithm>

#include "common/base/routes.h"
#include "cpu/kernels/movement/transpose_tile.h"
#include "cpu/kernels/simd/simd.h"
#include "cpu/runtime/memory.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {
namespace {

// A tile as a stack of matrices. Each row is contiguous in the input, each column in the output.
struct SwapTile {
  std::vector<Offsets> rows, columns, matrices;
  uint64_t flip;
  bool stage_input, stream_output;
};

// An odd number of cache lines, so that staged rows spread over all sets.
int64_t staging_pitch(int64_t bytes) { return round_up(bytes, kCacheLine) | kCacheLine; }

// Transposes one subvector's worth of columns, from `column` on, into the runs that start at `to`.
template <class T, int Bytes, class RowAddress, int Side>
JAXOPS_INLINE void swap_strip(int64_t rows, RowAddress&& row_address, int64_t column,
                              char* const (&to)[Side], uint64_t flip) {
  using V = Vector<T, Bytes>;
  cover(rows, Bytes / sizeof(T), [&](int64_t row) __attribute__((always_inline)) {
    V block[Side];
#pragma GCC unroll 16
    for (int i = 0; i < Side; ++i) {
      block[i] = load_subvectors<V>([&](int subvector) {
        return row_address(row + subvector * Side + i) + column * sizeof(T);
      });
    }
    transpose_subvectors(block);
#pragma GCC unroll 16
    for (int i = 0; i < Side; ++i) {
      if constexpr (sizeof(T) == 8) block[i] ^= flip;
      store(to[i] + row * sizeof(T), block[i]);
    }
  });
}

// If `strip` is set, columns are collected there and then streamed out in whole cache lines.
template <class T, int Bytes, class RowAddress>
JAXOPS_INLINE void swap_matrix(const SwapTile& tile, RowAddress&& row_address, char* out,
                               char* strip) {
  constexpr int kSide = kSubvectorBytes / sizeof(T);
  const int64_t rows = tile.rows.size(), pitch = staging_pitch(rows * sizeof(T));
  cover(tile.columns.size(), kSide, [&](int64_t column) __attribute__((always_inline)) {
    char* to[kSide];
    for (int i = 0; i < kSide; ++i)
      to[i] = strip ? strip + i * pitch : out + tile.columns[column + i].out;
    swap_strip<T, Bytes>(rows, row_address, column, to, tile.flip);
    for (int i = 0; strip && i < kSide; ++i) {
      stream_vectors(out + tile.columns[column + i].out, to[i], rows * sizeof(T));
    }
  });
}

// Copies whole rows to `staging` first. That reads main memory in long runs, and the copies do not
// evict each other from the cache as the rows themselves may.
template <class T, int Bytes>
void swap_staged(const SwapTile& tile, const char* in, char* out, char* staging) {
  const int64_t rows = tile.rows.size(), row_bytes = tile.columns.size() * sizeof(T);
  const int64_t pitch = staging_pitch(row_bytes);
  for (int64_t row = 0; row < rows; ++row) {
    const char* ahead = in + tile.rows[smaller(row + cpu_tuning::kStagedRowsAhead, rows - 1)].in;
    for (int64_t at = 0; at < row_bytes; at += kCacheLine) __builtin_prefetch(ahead + at);
    copy_vectors(staging + row * pitch, in + tile.rows[row].in, row_bytes);
  }
  swap_matrix<T, Bytes>(
      tile, [=](int64_t row) { return staging + row * pitch; }, out,
      tile.stream_output ? staging + rows * pitch : nullptr);
}

template <class T, int Bytes = kVectorBytes>
TileMover make_mover(SwapTile tile) {
  if constexpr (Bytes > kSubvectorBytes) {
    if (tile.rows.size() * sizeof(T) < Bytes) return make_mover<T, Bytes / 2>(std::move(tile));
  }
  return [tile = std::move(tile)](const char* in, char* out, char* staging) {
    for (const Offsets matrix : tile.matrices) {
      if (tile.stage_input) {
        swap_staged<T, Bytes>(tile, in + matrix.in, out + matrix.out, staging);
      } else {
        const auto row_address = [from = in + matrix.in, rows = tile.rows.data()](int64_t row) {
          return from + rows[row].in;
        };
        swap_matrix<T, Bytes>(tile, row_address, out + matrix.out, nullptr);
      }
    }
    if (tile.stream_output) finish_streaming();
  };
}

// Whether every column of every tile is made of whole cache lines.
bool writes_whole_cache_lines(const Transpose& problem, const TransposePlan& plan, int rank) {
  const TransposeAxis& outer = plan.axes[rank - 1];
  const int64_t bits = reinterpret_cast<intptr_t>(problem.output) | outer.tile * outer.out_stride |
                       outer.size * outer.out_stride;
  return bits % kCacheLine == 0;
}

}  // namespace

Mover swap_mover(const Transpose& problem, const TransposePlan& plan) {
  const SwapSides sides = swap_sides(plan);
  const std::vector<int> column_axes = slice(plan.input_order, 0, sides.input_rank);
  std::vector<int> other_axes;
  for (int axis : slice(plan.output_order, sides.output_rank)) {
    if (std::count(column_axes.begin(), column_axes.end(), axis) == 0) other_axes.push_back(axis);
  }
  SwapTile tile{tile_offsets(plan, slice(plan.output_order, 0, sides.output_rank)),
                tile_offsets(plan, column_axes),
                tile_offsets(plan, other_axes),
                problem.flip_low(),
                false,
                false};
  const int64_t size = plan.element_size, rows = tile.rows.size();
  const int64_t row_bytes = tile.columns.size() * size, row_stride = plan.axes[0].in_stride;
  const bool scattered =
      problem.bytes() > cpu_tuning::kMaxCachedArrayBytes && row_stride > 2 * row_bytes;
  tile.stage_input = smaller(row_bytes, rows * size) >= kCacheLine &&
                     (scattered || row_stride % cpu_tuning::kCriticalStrideBytes == 0);
  tile.stream_output = kHasStreamingStores && tile.stage_input &&
                       problem.bytes() >= cpu_tuning::kMinStreamedBytes &&
                       writes_whole_cache_lines(problem, plan, sides.output_rank);
  take_route(tile.stream_output ? "transpose: streamed swap"
             : tile.stage_input ? "transpose: staged swap"
                                : "transpose: direct swap");
  const int64_t staging_bytes =
      tile.stage_input
          ? rows * staging_pitch(row_bytes) + kSubvectorBytes / size * staging_pitch(rows * size)
          : 0;
  const auto make = size == 1   ? make_mover<uint8_t>
                    : size == 2 ? make_mover<uint16_t>
                    : size == 4 ? make_mover<uint32_t>
                                : make_mover<uint64_t>;
  return {make(std::move(tile)), staging_bytes};
}

}  // namespace jaxops::JAXOPS_ISA
