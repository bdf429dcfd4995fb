#include <algorithm>

#include "cpu/kernels/simd.h"
#include "cpu/kernels/transpose_tile.h"
#include "cpu/memory.h"

namespace jaxops::JAXOPS_ISA {
int64_t knob(const char* n, int64_t d);
namespace {

// A tile as a stack of matrices. Each row is contiguous in the input, each column in the output.
struct SwapTile {
  std::vector<Offsets> rows, columns, matrices;
  uint64_t flip;
};

int64_t staging_pitch(int64_t row_bytes) { return round_up(row_bytes, kCacheLine) | kCacheLine; }

template <class T, int Bytes, class RowAddress, class ColumnAddress>
JAXOPS_INLINE void swap_block(int64_t row, int64_t column, uint64_t flip, RowAddress&& row_address, ColumnAddress&& column_address) {
  using V = Vector<T, Bytes>;
  constexpr int kSide = kLaneBytes / sizeof(T);
  V block[kSide];
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) {
    block[i] = load_lanes<V>([&](int lane) { return row_address(row + lane * kSide + i) + column * sizeof(T); });
  }
  transpose_lanes(block);
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) {
    if constexpr (sizeof(T) == 8) block[i] ^= flip;
    store(column_address(i) + row * sizeof(T), block[i]);
  }
}

template <class T, int Bytes, class RowAddress>
JAXOPS_INLINE void swap_matrix(const SwapTile& tile, RowAddress&& row_address, char* out) {
  constexpr int kSide = kLaneBytes / sizeof(T);
  const int64_t rows = tile.rows.size();
  const uint64_t flip = tile.flip;
  cover(tile.columns.size(), kSide, [&](int64_t column) __attribute__((always_inline)) {
    char* to[kSide];
    for (int i = 0; i < kSide; ++i) to[i] = out + tile.columns[column + i].out;
    cover(rows, Bytes / sizeof(T), [&](int64_t row) __attribute__((always_inline)) {
      swap_block<T, Bytes>(row, column, flip, row_address, [&](int i) { return to[i]; });
    });
  });
}

template <class T, int Bytes>
TileMover make_mover(SwapTile tile) {
  if constexpr (Bytes > kLaneBytes) {
    if (tile.rows.size() * sizeof(T) < Bytes) return make_mover<T, Bytes / 2>(std::move(tile));
  }
  const int variant = knob("K_VAR", 1);
  const int64_t ahead = knob("K_AHEAD", 0);
  const int64_t stream = knob("K_STREAM", 0);
  if (variant == 0 || tile.columns.size() * sizeof(T) < 64 || tile.rows.size() * sizeof(T) < 64)
  return [tile = std::move(tile)](const char* in, char* out, char*) {
    const Offsets* rows = tile.rows.data();
    for (const Offsets matrix : tile.matrices) {
      swap_matrix<T, Bytes>(tile, [&](int64_t row) { return in + matrix.in + rows[row].in; }, out + matrix.out);
    }
  };
  if (variant == 1)
  return [tile = std::move(tile), ahead](const char* in, char* out, char* staging) {
    const int64_t row_bytes = tile.columns.size() * sizeof(T), pitch = staging_pitch(row_bytes);
    const int64_t count = tile.rows.size();
    for (const Offsets matrix : tile.matrices) {
      for (int64_t row = 0; row < count; ++row) {
        if (ahead && row + ahead < count) for (int64_t b = 0; b < row_bytes; b += 64) __builtin_prefetch(in + matrix.in + tile.rows[row + ahead].in + b);
        copy_vectors(staging + row * pitch, in + matrix.in + tile.rows[row].in, row_bytes);
      }
      swap_matrix<T, Bytes>(tile, [=](int64_t row) { return staging + row * pitch; }, out + matrix.out);
    }
  };
  return [tile = std::move(tile), ahead, stream, variant](const char* in, char* out, char* staging) {
    constexpr int kSide = kLaneBytes / sizeof(T);
    const int64_t row_bytes = tile.columns.size() * sizeof(T), pitch = staging_pitch(row_bytes);
    const int64_t count = tile.rows.size(), columns = tile.columns.size(), col_bytes = count * sizeof(T), cpitch = staging_pitch(col_bytes);
    const uint64_t flip = tile.flip;
    auto put = [&](char* to, const char* from) {
#ifdef __AVX2__
      if (stream) {
        int64_t head = smaller(-reinterpret_cast<intptr_t>(to) & 63, col_bytes), at = head;
        if (head) std::memcpy(to, from, head);
        for (; at + 64 <= col_bytes; at += 64) { _mm256_stream_si256((__m256i*)(to + at), load<__m256i>(from + at)); _mm256_stream_si256((__m256i*)(to + at + 32), load<__m256i>(from + at + 32)); }
        if (at < col_bytes) std::memcpy(to + at, from + at, col_bytes - at);
        return;
      }
#endif
      copy_vectors(to, from, col_bytes);
    };
    for (const Offsets matrix : tile.matrices) {
      if (variant == 2) {
      cover(count, Bytes / sizeof(T), [&](int64_t row) __attribute__((always_inline)) {
        const char* from[Bytes / sizeof(T)];
        for (size_t i = 0; i < Bytes / sizeof(T); ++i) from[i] = in + matrix.in + tile.rows[row + i].in;
        cover(columns, kSide, [&](int64_t column) __attribute__((always_inline)) {
          swap_block<T, Bytes>(0, column, flip, [&](int64_t r) { return from[r]; }, [&](int i) { return staging + (column + i) * cpitch + row * sizeof(T); });
        });
      });
      for (int64_t c = 0; c < columns; ++c) {
        if (ahead && !stream && c + ahead < columns) for (int64_t b = 0; b < col_bytes; b += 64) __builtin_prefetch(out + matrix.out + tile.columns[c + ahead].out + b, 1);
        put(out + matrix.out + tile.columns[c].out, staging + c * cpitch);
      }
      } else {
      for (int64_t row = 0; row < count; ++row) {
        if (ahead && row + ahead < count) for (int64_t b = 0; b < row_bytes; b += 64) __builtin_prefetch(in + matrix.in + tile.rows[row + ahead].in + b);
        copy_vectors(staging + row * pitch, in + matrix.in + tile.rows[row].in, row_bytes);
      }
      char* strip = staging + count * pitch;
      cover(columns, kSide, [&](int64_t column) __attribute__((always_inline)) {
        if (ahead && !stream && column + 2 * kSide <= columns) for (int i = 0; i < kSide; ++i) for (int64_t b = 0; b < col_bytes; b += 64) __builtin_prefetch(out + matrix.out + tile.columns[column + kSide + i].out + b, 1);
        cover(count, Bytes / sizeof(T), [&](int64_t row) __attribute__((always_inline)) {
          swap_block<T, Bytes>(row, column, flip, [=](int64_t r) { return staging + r * pitch; }, [&](int i) { return strip + i * cpitch; });
        });
        for (int i = 0; i < kSide; ++i) put(out + matrix.out + tile.columns[column + i].out, strip + i * cpitch);
      });
      }
    }
  };
}

}  // namespace

int64_t staging_bytes(const TransposePlan& plan) {
  return plan.kind == TransposeKind::kSwap ? 5 * plan.tile_bytes() + 4096 : 0;
}

TileMover swap_mover(const Transpose& problem, const TransposePlan& plan) {
  const SwapSides sides = swap_sides(plan);
  const std::vector<int> column_axes = slice(plan.input_order, 0, sides.input_rank);
  std::vector<int> other_axes;
  for (int axis : slice(plan.output_order, sides.output_rank)) {
    if (std::count(column_axes.begin(), column_axes.end(), axis) == 0) other_axes.push_back(axis);
  }
  SwapTile tile{tile_offsets(plan, slice(plan.output_order, 0, sides.output_rank)),
                tile_offsets(plan, column_axes), tile_offsets(plan, other_axes), problem.flip_low()};
  if (plan.element_size == 1) return make_mover<uint8_t, kVectorBytes>(std::move(tile));
  if (plan.element_size == 2) return make_mover<uint16_t, kVectorBytes>(std::move(tile));
  if (plan.element_size == 4) return make_mover<uint32_t, kVectorBytes>(std::move(tile));
  return make_mover<uint64_t, kVectorBytes>(std::move(tile));
}

}  // namespace jaxops::JAXOPS_ISA
