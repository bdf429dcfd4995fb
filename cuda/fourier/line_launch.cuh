// Chooses a geometry for a batch of lines, and adds a pass of the line engine to a plan.
#pragma once

#include "common/base/coverage.h"
#include "common/fourier/plan.h"
#include "cuda/device/line_pass.cuh"
#include "cuda/fourier/tables.h"
#include "cuda/runtime/loop_nest.cuh"
#include "cuda/runtime/plan.h"

namespace jaxops {

struct LineBatch {
  const FftTables& tables;
  int64_t lines;
  bool side_by_side, contiguous;
  int tiles = 1;  // The number of copies of the tile that a block needs.
  bool may_be_fixed = true;

  int line_slots() const { return line_slots_of(tables.length, tables.radices.first()); }
  int tile_slots(TileSize tile) const { return tile.slots(line_slots()); }

  template <class T>
  Grid grid(TileSize tile) const {
    return {ceil_div(lines, tile.lines), tile.threads(),
            static_cast<int64_t>(tiles * tile_slots(tile) * sizeof(Complex<T>))};
  }

  template <class T>
  bool fits_device(TileSize tile) const {
    return grid<T>(tile).shared_bytes <= max_shared_bytes();
  }

  // Returns tile_with(lines), after halving the lines until the tile fits shared memory.
  template <class T, class TileWith>
  TileSize fitted_tile(int64_t lines, TileWith&& tile_with) const {
    const TileSize tile = tile_with(lines);
    return fits_device<T>(tile) || tile.lines == 1 ? tile
                                                   : fitted_tile<T>(tile.lines / 2, tile_with);
  }

  // Whether a warp would use whole sectors if a stage of this radix accessed global memory
  // directly.
  template <class T>
  bool coalesces(int radix) const {
    return side_by_side || tables.length / radix * sizeof(Complex<T>) >= kSectorBytes;
  }
};

inline LineBatch batch_of(const FftPass& pass, const FftTables& tables) {
  const int64_t stride = larger(pass.axes[0].in_stride, pass.axes[0].out_stride);
  return {tables,
          pass.lines(),
          pass.inner_lines() > 1,
          pass.has_contiguous_lines(),
          /*tiles=*/1,
          stride <= cuda_tuning::kMaxFixedStride};
}

template <class T, class Load, class Store>
TransformPass<Load, Store> transform_pass(const LineBatch& batch, const Load& load,
                                          const Store& store) {
  const Radices& radices = batch.tables.radices;
  return {load, store, radices.count > 0 && batch.coalesces<T>(radices.first()),
          radices.count > 1 && batch.coalesces<T>(radices.last())};
}

template <class G>
TileSize tile_of(const G& geometry) {
  if constexpr (G::kFixed) {
    return G::tile();
  } else {
    return geometry.size;
  }
}

template <class T, class G, class Pass>
void add_line_pass(Plan& plan, const LineBatch& batch, const G& geometry, const Pass& pass) {
  plan.launch(line_kernel<T, G, Pass>, batch.grid<T>(tile_of(geometry)),
              {pass, geometry, static_cast<const Complex<T>*>(batch.tables.twiddles), batch.lines});
}

// Returns the most lines that a tile may have if every multiprocessor is to get a tile.
template <class T>
int64_t max_lines_per_tile(const LineBatch& batch) {
  const int64_t share = ceil_div(batch.lines, multiprocessors());
  if (!batch.side_by_side) {
    return larger(share, smaller(batch.lines, cuda_tuning::kMinTilePoints / batch.tables.length));
  }
  // A tile of columns has a power of two of lines, and at least a sector's worth. tile_size rounds
  // down, so doubling here makes it round up.
  return smaller(2 * batch.lines - 1, larger(2 * share - 1, kSectorBytes / sizeof(Complex<T>)));
}

template <bool PowersOfTwo>
RunTimeGeometry<PowersOfTwo> geometry_for(const FftTables& tables, TileSize tile) {
  const int part_length = tables.length / tables.radices.first();
  RunTimeGeometry<PowersOfTwo> geometry{
      tile,
      tables.length,
      part_pitch_of(part_length),
      Divisor<int32_t>(part_length),
      Divisor<int32_t>(tile.slot_pitch > 1 ? tile.lines : tile.threads_per_line),
      tables.radices.count,
      {},
      tables.output_slots};
  for (int i = 0; i < tables.radices.count; ++i) {
    const StageLayout stage = stage_layout(tables.length, tables.radices, i);
    geometry.stages[i] = {stage.radix,
                          stage.stride,
                          Divisor<int32_t>(stage.parts),
                          Divisor<int32_t>(stage.sub_length),
                          tables.length / stage.radix,
                          stage.twiddle_offset};
  }
  return geometry;
}

template <class T, bool PowersOfTwo = false>
RunTimeGeometry<PowersOfTwo> run_time_geometry(const LineBatch& batch) {
  cover(batch.side_by_side ? "lines: any columns" : "lines: any rows");
  const FftTables& tables = batch.tables;
  const auto size = [&](int64_t max_lines) {
    return tile_size(tables.length, tables.radices.first(), sizeof(Complex<T>), batch.side_by_side,
                     max_lines);
  };
  return geometry_for<PowersOfTwo>(tables,
                                   batch.fitted_tile<T>(max_lines_per_tile<T>(batch), size));
}

// Calls use(geometry) if the batch's length is a power of two from 2^Bits to 2^MaxBits, and a fixed
// geometry suits the batch. Returns whether it made that call.
template <class T, int Bits, int MaxBits, bool WithColumns = true, class Use>
bool with_fixed_geometry(const LineBatch& batch, Use&& use) {
  if constexpr (sizeof(T) == 4 && Bits <= MaxBits) {
    if (batch.tables.length != 1 << Bits) {
      return with_fixed_geometry<T, Bits + 1, MaxBits, WithColumns>(batch, use);
    }
    const auto try_geometry = [&](auto geometry, bool suits) {
      if (!suits || !batch.may_be_fixed || !batch.fits_device<T>(geometry.tile())) return false;
      cover(geometry.kContiguous ? "lines: fixed rows" : "lines: fixed columns");
      use(geometry);
      return true;
    };
    if (try_geometry(FixedGeometry<Bits, false>{}, batch.contiguous)) return true;
    if constexpr (WithColumns && 1 << Bits <= cuda_tuning::kMaxStridedLength) {
      using Columns = FixedGeometry<Bits, true>;
      return try_geometry(Columns{}, batch.side_by_side && batch.lines >= Columns::tile().lines);
    }
  }
  return false;
}

}  // namespace jaxops
