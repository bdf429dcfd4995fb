// How a block's lines are dealt to its threads and laid out in shared memory. `Geometry` says it at
// run time, for any length; `FixedGeometry` says it at compile time, which for the same source
// takes a third fewer instructions, and exists for single-precision powers of two.
#pragma once

#include <algorithm>

#include "common/radices.h"
#include "cuda/butterfly.cuh"
#include "cuda/fft_tables.h"
#include "cuda/indexing.cuh"
#include "cuda/runtime.h"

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

struct Geometry {
  static constexpr bool kFixed = false, kContiguous = false;

  TileSize size;
  int length, part_pitch;
  Divisor<int32_t> part_length, minor_threads;
  int stage_count;
  Stage stages[kMaxStages];
  const uint16_t* slots;

  Geometry() = default;
  Geometry(const FftTables& tables, TileSize tile)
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
#define JAXOPS_RADIX_CASE(N)    \
  case N: {                     \
    Complex<T> values[N];       \
    return body(stage, values); \
  }
      JAXOPS_FOR_EACH_RADIX(JAXOPS_RADIX_CASE)
#undef JAXOPS_RADIX_CASE
    }
  }
};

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
  static constexpr bool kFixed = true, kContiguous = !SideBySide;
  static constexpr int length = 1 << Bits, part_pitch = part_pitch_of(length / 16);
  static constexpr int stage_count = fixed_stage_count(Bits);
  static constexpr TileSize tile() { return tile_size(length, 16, 8, SideBySide); }
  static_assert(tile().threads_per_line * kPointsPerThread == length);

  Fixed<length / 16> part_length;
  Fixed<SideBySide ? tile().lines : tile().threads_per_line> minor_threads;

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
};

// Calls launch(geometry, grid) with the best geometry for the lines.
template <class T, bool AllowFixed = true, int Bits = 6, class Launch>
void with_geometry(const FftTables& tables, const LineShape& shape, Launch&& launch) {
  constexpr int kPointBytes = 2 * sizeof(T), kMaxFixedBits = 13;
  const auto shared_bytes = [&](TileSize tile) {
    return int64_t{kPointBytes} * tile.slots(tables.length, tables.first_radix());
  };
  const auto fits = [&](TileSize tile) {
    return shared_bytes(tile) <= device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  };
  const auto run = [&](const auto& geometry, TileSize tile) {
    launch(geometry, Grid{ceil_div(shape.lines, tile.lines), tile.threads(), shared_bytes(tile)});
  };
  if constexpr (AllowFixed && sizeof(T) == 4 && Bits <= kMaxFixedBits) {
    using Rows = FixedGeometry<Bits, false>;
    if (tables.length == 1 << Bits) {
      if (shape.contiguous && fits(Rows::tile())) return run(Rows{}, Rows::tile());
      if constexpr (Bits < kMaxFixedBits) {
        using Columns = FixedGeometry<Bits, true>;
        if (shape.side_by_side && shape.lines >= Columns::tile().lines && fits(Columns::tile())) {
          return run(Columns{}, Columns::tile());
        }
      }
    }
    with_geometry<T, AllowFixed, Bits + 1>(tables, shape, launch);
  } else {
    const auto size = [&](int64_t max_lines) {
      return tile_size(tables.length, tables.first_radix(), kPointBytes, shape.side_by_side,
                       static_cast<int>(smaller(max_lines, INT32_MAX)));
    };
    TileSize tile = size(shape.side_by_side ? 2 * shape.lines - 1 : shape.lines);
    while (!fits(tile) && tile.lines > 1) tile = size(tile.lines / 2);
    run(Geometry(tables, tile), tile);
  }
}

}  // namespace jaxops
