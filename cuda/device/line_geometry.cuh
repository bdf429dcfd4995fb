// How a block's lines are dealt to its threads and laid out in shared memory. `Geometry` says it at
// run time, for any length; `FixedGeometry` says it at compile time, which for the same source
// takes a third fewer instructions, and exists for single-precision powers of two.
#pragma once

#include <algorithm>

#include "common/base/routes.h"
#include "common/fourier/fft.h"
#include "common/math/butterfly.h"
#include "common/math/radices.h"
#include "cuda/device/caching.cuh"
#include "cuda/device/indexing.cuh"
#include "cuda/fourier/tables.h"
#include "cuda/runtime/runtime.h"

namespace jaxops {

constexpr int kPointsPerThread = 16;

// Registers allow this many threads on a multiprocessor.
constexpr int max_line_threads(int64_t point_bytes) { return point_bytes == 8 ? 1024 : 512; }

struct TileSize {
  int lines, threads_per_line, line_pitch, slot_pitch;

  constexpr int threads() const { return lines * threads_per_line; }
  constexpr int slots(int length, int first_radix) const {
    return lines *
           (slot_pitch > 1 ? first_radix * part_pitch_of(length / first_radix) : line_pitch);
  }
};

// `side_by_side` says that the neighbours in memory are lines rather than points.
constexpr TileSize tile_size(int length, int first_radix, int point_bytes, bool side_by_side,
                             int max_lines = INT32_MAX) {
  const int line_bytes = length * point_bytes, max_threads = max_line_threads(point_bytes);
  int per_line = length / first_radix, lines = 1;
  if (side_by_side) {
    // Runs of 128 bytes across the lines suit DRAM best, 32 are the least that wastes none of it,
    // and tiles up to 64 KiB leave room for other blocks to work while this one waits.
    const int wanted = std::max({std::min(256 / per_line, 256), 32 / point_bytes,
                                 std::min(128 / point_bytes, (64 << 10) / line_bytes)});
    while (2 * lines <= std::min(wanted, max_lines)) lines *= 2;
  } else {
    per_line = std::max(per_line, std::min((length + 3) / 4, 32 / point_bytes));
    lines = std::clamp((length < 64 ? 256 : 128) / per_line, 1, max_lines);
  }
  per_line = ceil_div(per_line, ceil_div(per_line, max_threads / lines));
  // Lines that share a warp start as many banks apart as they have threads.
  int pitch = first_radix * part_pitch_of(length / first_radix);
  if (per_line < 16) pitch += (per_line - pitch) & 15;
  return side_by_side && lines > 1 ? TileSize{lines, per_line, 1, lines}
                                   : TileSize{lines, per_line, pitch, 1};
}

struct Stage {
  int radix, stride;  // The stride between a butterfly's slots.
  Divisor<int32_t> parts, span;
  int butterflies, twiddle_offset;
};

// With `PowersOfTwo`, the kernel leaves the other radices out.
template <bool PowersOfTwo>
struct RunTimeGeometry {
  static constexpr bool kFixed = false, kContiguous = false, kHasConstantTwiddles = false;
  using Caching = Streaming;

  TileSize size;
  int length, part_pitch;
  Divisor<int32_t> part_length, minor_threads;
  int stage_count;
  Stage stages[kMaxStages];
  const uint16_t* slots;

  RunTimeGeometry() = default;
  RunTimeGeometry(const FftTables& tables, TileSize tile)
      : size(tile),
        length(tables.length),
        part_pitch(part_pitch_of(length / tables.first_radix())),
        part_length(length / tables.first_radix()),
        minor_threads(tile.slot_pitch > 1 ? tile.lines : tile.threads_per_line),
        stage_count(0),
        slots(tables.slots) {
    int span = length, offset = 0;
    for (int radix : tables.radices) {
      const bool first = span == length;
      span /= radix;
      stages[stage_count++] = {radix,
                               first ? part_pitch : span,
                               Divisor<int32_t>(first ? 1 : tables.first_radix()),
                               Divisor<int32_t>(span),
                               length / radix,
                               offset};
      offset += twiddle_count(radix, span);
    }
  }

  __device__ TileSize tile() const { return size; }
  __device__ unsigned tile_index() const { return blockIdx.x; }
  __device__ int output_slot(int point) const { return __ldg(slots + point); }

  // Calls body(stage, registers for one butterfly). Negative indices count from the end.
  template <int Index, class T, class Body>
  __device__ __forceinline__ void with_stage(Body&& body) const {
    with_radix<T>(stages[Index < 0 ? stage_count + Index : Index], body);
  }

  // The same for all stages but the first `begin` and the last `trim`.
  template <class T, bool Backwards, class Body>
  __device__ __forceinline__ void for_stages(int begin, int trim, Body&& body) const {
#pragma unroll 1
    for (int i = begin; i < stage_count - trim; ++i) {
      with_radix<T>(stages[Backwards ? stage_count - trim - 1 + begin - i : i], body);
    }
  }

 private:
  template <class T, class Body>
  __device__ __forceinline__ static void with_radix(const Stage& stage, Body&& body) {
    switch (stage.radix) {
#define JAXOPS_RADIX_CASE(N)                            \
  case N:                                               \
    if constexpr (!PowersOfTwo || (N & (N - 1)) == 0) { \
      Complex<T> values[N];                             \
      body(stage, values);                              \
    }                                                   \
    break;
      JAXOPS_FOR_EACH_RADIX(JAXOPS_RADIX_CASE)
#undef JAXOPS_RADIX_CASE
    }
  }
};

using Geometry = RunTimeGeometry<false>;

// A Divisor that the compiler knows.
template <int Value>
struct Fixed {
  __device__ constexpr int value() const { return Value; }
  __device__ Divisor<int32_t>::Result divide(unsigned dividend) const {
    return {static_cast<int>(dividend / Value), static_cast<int>(dividend % Value)};
  }
};

// As choose_radices has them for 2^bits: 16, and then the rest shared out evenly.
constexpr int fixed_stage_count(int bits) { return (bits + 3) / 4; }
constexpr int fixed_radix(int bits, int stage) {
  const int others = fixed_stage_count(bits) - 1;
  return stage == 0 ? 16 : 1 << ((bits - 4 + others - stage) / others);
}
constexpr int fixed_span(int bits, int stage) {
  return stage < 0 ? 1 << bits : fixed_span(bits, stage - 1) / fixed_radix(bits, stage);
}
constexpr int fixed_twiddle_offset(int bits, int stage) {
  return stage == 0 ? 0
                    : fixed_twiddle_offset(bits, stage - 1) +
                          twiddle_count(fixed_radix(bits, stage - 1), fixed_span(bits, stage - 1));
}

template <int Bits, int Index>
struct FixedStage {
  static constexpr int radix = fixed_radix(Bits, Index), butterflies = (1 << Bits) / radix;
  static constexpr int stride = Index == 0 ? part_pitch_of(butterflies) : fixed_span(Bits, Index);
  static constexpr int twiddle_offset = fixed_twiddle_offset(Bits, Index);
  Fixed<Index == 0 ? 1 : 16> parts;
  Fixed<fixed_span(Bits, Index)> span;
};

template <int Bits, bool SideBySide>
struct FixedGeometry {
  static constexpr bool kFixed = true, kContiguous = !SideBySide, kHasConstantTwiddles = false;
  using Caching = Streaming;
  static constexpr int length = 1 << Bits, part_pitch = part_pitch_of(length / 16);
  static constexpr int stage_count = fixed_stage_count(Bits);
  static constexpr TileSize tile() { return tile_size(length, 16, 8, SideBySide); }
  static_assert(tile().threads_per_line * kPointsPerThread == length);

  Fixed<length / 16> part_length;
  Fixed<SideBySide ? tile().lines : tile().threads_per_line> minor_threads;

  __device__ unsigned tile_index() const { return blockIdx.x; }

  __device__ int output_slot(unsigned point) const {
    int slot = 0;
    unroll<stage_count>([&](auto index) {
      using Stage = FixedStage<Bits, decltype(index)::value>;
      slot += point % Stage::radix * Stage::stride;
      point /= Stage::radix;
    });
    return slot;
  }

  template <int Index, class T, class Body>
  __device__ __forceinline__ void with_stage(Body&& body) const {
    using Stage = FixedStage<Bits, (Index + stage_count) % stage_count>;
    Complex<T> values[Stage::radix];
    body(Stage{}, values);
  }

  template <class T, bool Backwards, class Body>
  __device__ __forceinline__ void for_stages(int begin, int trim, Body&& body) const {
    unroll<stage_count>([&](auto turn) {
      constexpr int kIndex =
          Backwards ? stage_count - 1 - decltype(turn)::value : decltype(turn)::value;
      if (kIndex >= begin && kIndex < stage_count - trim) with_stage<kIndex, T>(body);
    });
  }
};

// For __launch_bounds__.
template <class T, class G>
constexpr int max_block_threads() {
  if constexpr (G::kFixed) return G::tile().threads();
  return max_line_threads(2 * sizeof(T));
}
template <class T, class G>
constexpr int min_resident_blocks() {
  return max_line_threads(2 * sizeof(T)) / max_block_threads<T, G>();
}

struct LineShape {
  int64_t lines;
  bool side_by_side, contiguous;
  int tiles = 1;  // Copies of the tile that a block needs.
  bool may_be_fixed = true;
};

inline LineShape line_shape(const FftPass& pass) {
  const int64_t stride = larger(pass.axes[0].in_stride, pass.axes[0].out_stride);
  return {pass.lines(), pass.inner_lines() > 1, stride == 1, /*tiles=*/1,
          stride <= kMaxFixedStride};
}

template <class T>
Grid grid_of(const FftTables& tables, const LineShape& shape, TileSize tile) {
  const int64_t slots = tile.slots(tables.length, tables.first_radix());
  return {ceil_div(shape.lines, tile.lines), tile.threads(),
          static_cast<int64_t>(shape.tiles * slots * sizeof(Complex<T>))};
}

inline bool fits_device(const Grid& grid) { return grid.shared_bytes <= max_shared_bytes(); }

// Calls launch(geometry, grid) with the run-time geometry.
template <class T, class G = Geometry, class Launch>
void with_any_geometry(const FftTables& tables, const LineShape& shape, Launch&& launch) {
  const auto size = [&](int64_t max_lines) {
    return tile_size(tables.length, tables.first_radix(), sizeof(Complex<T>), shape.side_by_side,
                     static_cast<int>(smaller(max_lines, INT32_MAX)));
  };
  TileSize tile = size(shape.side_by_side ? 2 * shape.lines - 1 : shape.lines);
  while (!fits_device(grid_of<T>(tables, shape, tile)) && tile.lines > 1)
    tile = size(tile.lines / 2);
  take_route(shape.side_by_side ? "lines: any columns" : "lines: any rows");
  launch(G(tables, tile), grid_of<T>(tables, shape, tile));
}

// The same, but with a fixed geometry if the length is 2^Bits to 2^MaxBits and one suits the lines.
// Each takes compile time and space, so callers name those that they gain from.
template <class T, int Bits, int MaxBits, class G = Geometry, bool WithColumns = true, class Launch>
void with_geometry(const FftTables& tables, const LineShape& shape, Launch&& launch) {
  if constexpr (sizeof(T) == 4 && Bits <= MaxBits) {
    const auto took = [&](auto geometry, bool suits) {
      const Grid grid = grid_of<T>(tables, shape, geometry.tile());
      if (!suits || !shape.may_be_fixed || tables.length != 1 << Bits || !fits_device(grid))
        return false;
      take_route(geometry.kContiguous ? "lines: fixed rows" : "lines: fixed columns");
      launch(geometry, grid);
      return true;
    };
    if (took(FixedGeometry<Bits, false>{}, shape.contiguous)) return;
    if constexpr (WithColumns && 1 << Bits <= kMaxStridedLength) {
      using Columns = FixedGeometry<Bits, true>;
      if (took(Columns{}, shape.side_by_side && shape.lines >= Columns::tile().lines)) return;
    }
    with_geometry<T, Bits + 1, MaxBits, G, WithColumns>(tables, shape, launch);
  } else {
    with_any_geometry<T, G>(tables, shape, launch);
  }
}

}  // namespace jaxops
