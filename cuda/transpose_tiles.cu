// Any permutation, through tiles in shared memory. A block works out its offset tables once, and
// then moves many tiles, loading the next while it gathers the current one.
#include <algorithm>

#include "common/element.h"
#include "cuda/chunk.cuh"
#include "cuda/indexing.cuh"
#include "cuda/kernels.h"
#include "cuda/transpose_layout.h"

namespace jaxops {
namespace {

constexpr int kThreads = 256, kChunksPerThread = 5, kBlocksPerProcessor = 3;
constexpr int64_t kTileBytes = 16 << 10;
constexpr int kMaxTileAxes = 16, kMaxTilesPerBlock = 64;
constexpr int64_t kMinPaddedBytes = 256 << 10;

struct GridAxis {
  Divisor<int32_t> count;
  int tile;
  int64_t last_start, in_stride, out_stride;
};

using TileLoops = LoopNest<int32_t, kMaxTileAxes>;

struct TileParams {
  const char* input;
  char* output;
  int64_t bytes;
  Chunk flip;
  int tile_count, grid_rank, block_step, tile_step, tiles_per_block;
  int input_chunks, input_run_bytes, output_row_count, output_run_length;
  Divisor<int32_t> chunks_per_row, stores_per_row;
  int pad_shift;
  int rows_at, origins_at, columns_at;  // Where the tables start in shared memory.
  TileLoops input_rows, output_rows, output_run;
  GridAxis grid[kMaxMergedAxes];
};

__device__ Offsets tile_origin(const TileParams& params, int tile) {
  Offsets origin{0, 0};
  for (int i = 0; i < params.grid_rank; ++i) {
    const GridAxis& axis = params.grid[i];
    const auto [rest, index] = axis.count.divide(tile);
    const int64_t start = smaller(int64_t{index} * axis.tile, axis.last_start);
    origin.in += start * axis.in_stride;
    origin.out += start * axis.out_stride;
    tile = rest;
  }
  return origin;
}

template <class T, int Count>
struct alignas(sizeof(T) * Count) Pack {
  T values[Count];
};

template <class T>
struct SharedTile {
  // The unit of padding, and so the widest access that stays aligned.
  using Word = std::conditional_t<(sizeof(T) < 4), uint32_t, T>;

  char* data;
  const int64_t* rows;      // Of each output row: its global offset << 16 | its address here.
  const uint16_t* columns;  // Of each element of an output row: its address here.
  int pad_shift;

  __device__ char* at(unsigned address) const {
    return data + address + (address >> pad_shift) * static_cast<unsigned>(sizeof(Word));
  }
  __device__ T read(unsigned address) const { return *reinterpret_cast<const T*>(at(address)); }

  __device__ void write(unsigned address, Chunk chunk) const {
    Word words[kChunkBytes / sizeof(Word)];
    memcpy(words, &chunk, kChunkBytes);
    Word* to = reinterpret_cast<Word*>(at(address));
#pragma unroll
    for (int i = 0; i < kChunkBytes / sizeof(Word); ++i) to[i] = words[i];
  }
};

// How many elements of a row come before its first aligned store.
template <class T, int Count>
__device__ int head_length(const char* row) {
  return (0u - static_cast<unsigned>(reinterpret_cast<uintptr_t>(row))) / sizeof(T) % Count;
}

template <class T, bool Aligned>
__device__ void store_rows(const TileParams& params, const SharedTile<T>& tile, unsigned shift,
                           char* output) {
  constexpr int kCount = elements_per_store(sizeof(T), Aligned);
  constexpr bool kHasEdges = !Aligned && kCount > 1;
  const int stores = params.output_row_count * params.stores_per_row.value();
#pragma unroll 4
  for (int store = threadIdx.x; store < stores; store += kThreads) {
    const auto [row, index] = params.stores_per_row.divide(store);
    const int64_t entry = tile.rows[row];
    char* const to = output + (entry >> 16);
    const unsigned from = shift + static_cast<uint16_t>(entry);
    int first = index * kCount;
    Pack<uint16_t, kCount> columns;
    if constexpr (kHasEdges) {
      const int head = head_length<T, kCount>(to);
      first += head;
      const uint64_t* entries = reinterpret_cast<const uint64_t*>(tile.columns) + index;
      const uint64_t window = entries[0] >> 16 * head | entries[1] << 1 << (63 - 16 * head);
      memcpy(&columns, &window, sizeof(columns));
    } else {
      columns = reinterpret_cast<const Pack<uint16_t, kCount>*>(tile.columns)[index];
    }
    if (kHasEdges && first + kCount > params.output_run_length) continue;
    Pack<T, kCount> pack;
#pragma unroll
    for (int i = 0; i < kCount; ++i) pack.values[i] = tile.read(from + columns.values[i]);
    *reinterpret_cast<Pack<T, kCount>*>(to + first * static_cast<int>(sizeof(T))) = pack;
  }

  if constexpr (kHasEdges) {
    constexpr int kEdges = 2 * (kCount - 1);
    for (unsigned edge = threadIdx.x; edge < params.output_row_count * kEdges; edge += kThreads) {
      const int64_t entry = tile.rows[edge / kEdges];
      char* const to = output + (entry >> 16);
      const int length = params.output_run_length, index = edge % kEdges;
      const int head = min(head_length<T, kCount>(to), length);
      const int column = index < head ? index : index + (length - head) / kCount * kCount;
      if (column < length) {
        reinterpret_cast<T*>(to)[column] =
            tile.read(shift + static_cast<uint16_t>(entry) + tile.columns[column]);
      }
    }
  }
}

template <class T, bool Aligned>
__global__ void __launch_bounds__(kThreads, kBlocksPerProcessor)
    tile_kernel(const __grid_constant__ TileParams params) {
  extern __shared__ __align__(32) char shared[];
  auto* const rows = reinterpret_cast<int64_t*>(shared + params.rows_at);
  auto* const origins = reinterpret_cast<Offsets*>(shared + params.origins_at);
  auto* const columns = reinterpret_cast<uint16_t*>(shared + params.columns_at);
  const SharedTile<T> tile{shared, rows, columns, params.pad_shift};

  // This thread's chunks: their offsets in the input, in the tile, and along their rows.
  int64_t from[kChunksPerThread];
  int to[kChunksPerThread], along[kChunksPerThread];
#pragma unroll
  for (int i = 0; i < kChunksPerThread; ++i) {
    const int chunk = i * kThreads + threadIdx.x;
    const auto [row, index] = params.chunks_per_row.divide(chunk);
    const Offsets start = params.input_rows.at(row);
    from[i] = start.out + index * kChunkBytes;
    to[i] = static_cast<int>(start.in) + index * kChunkBytes;
    along[i] = chunk < params.input_chunks ? index * kChunkBytes : INT32_MAX;
  }
  const auto overshoot = [&](int64_t origin, int i) {
    return (static_cast<int>(origin) + to[i]) & (kChunkBytes - 1);
  };
  const auto needed = [&](int64_t origin, int i) {
    return along[i] - overshoot(origin, i) < params.input_run_bytes;
  };
  Chunk chunks[kChunksPerThread];
  const auto load = [&](int64_t origin) {
#pragma unroll
    for (int i = 0; i < kChunksPerThread; ++i) {
      if (needed(origin, i)) {
        chunks[i] = load_chunk(params.input, (origin + from[i]) & -kChunkBytes, params.bytes);
      }
    }
  };

  const int first_tile = blockIdx.x * params.block_step;
  const int count = min(params.tiles_per_block, (params.tile_count - first_tile - 1) / params.tile_step + 1);
  if (threadIdx.x < count) {
    origins[threadIdx.x] = tile_origin(params, first_tile + threadIdx.x * params.tile_step);
  }
  __syncthreads();
  load(origins[0].in);
  for (int row = threadIdx.x; row < params.output_row_count; row += kThreads) {
    const Offsets start = params.output_rows.at(row);
    rows[row] = start.out << 16 | start.in;
  }
  for (int column = threadIdx.x; column < params.output_run_length; column += kThreads) {
    columns[column] = static_cast<uint16_t>(params.output_run.at(column).in);
  }

  for (int turn = 0; turn < count; ++turn) {
    const Offsets origin = origins[turn];
    const unsigned shift = origin.in & (kChunkBytes - 1);
#pragma unroll
    for (int i = 0; i < kChunksPerThread; ++i) {
      if (!needed(origin.in, i)) continue;
      if constexpr (sizeof(T) >= 8) {
        chunks[i] = {chunks[i].low ^ params.flip.low, chunks[i].high ^ params.flip.high};
      }
      tile.write((shift + to[i]) & ~unsigned{kChunkBytes - 1}, chunks[i]);
    }
    __syncthreads();
    if (turn + 1 < count) load(origins[turn + 1].in);
    store_rows<T, Aligned>(params, tile, shift, params.output + origin.out);
    __syncthreads();
  }
}

// Shrinks the tile until the chunks that cover its rows fit the threads' registers.
TileLayout fit_tile(TransposePlan& plan) {
  for (int64_t budget = knob("K_TILE", kTileBytes);; budget -= budget / 8) {
    choose_tile(plan, budget);
    TileLayout layout = lay_out_tile(plan);
    if (layout.chunks() <= kThreads * kChunksPerThread) return layout;
  }
}

}  // namespace

void transpose_tiles(const Transpose& problem, TransposePlan plan, const Stream& stream) {
  TileLayout layout = fit_tile(plan);
  if (problem.bytes() >= kMinPaddedBytes) choose_padding(layout, plan.element_size);
  require(plan.tile_count() <= INT32_MAX, "the array must have fewer than 2^31 tiles, got ",
          plan.tile_count());

  TileParams params;
  params.input = problem.input;
  params.output = problem.output;
  params.bytes = problem.bytes();
  params.flip = {problem.flip_low(), problem.flip_high()};
  params.tile_count = static_cast<int>(plan.tile_count());
  params.input_chunks = static_cast<int>(layout.chunks());
  params.input_run_bytes = static_cast<int>(layout.input_run_bytes);
  params.output_row_count = static_cast<int>(turn_count(layout.output_rows));
  params.output_run_length = static_cast<int>(turn_count(layout.output_run));
  params.chunks_per_row = Divisor<int32_t>(layout.chunks_per_row);
  params.stores_per_row = Divisor<int32_t>(larger(
      params.output_run_length / elements_per_store(plan.element_size, layout.aligned_output), 1));
  params.pad_shift = layout.pad_shift;
  params.input_rows = TileLoops(layout.input_rows);
  params.output_rows = TileLoops(layout.output_rows);
  params.output_run = TileLoops(layout.output_run);
  params.rows_at = static_cast<int>(round_up(layout.padded(layout.bytes), 32));
  params.origins_at = static_cast<int>(round_up(params.rows_at + 8 * params.output_row_count, 32));
  params.columns_at = params.origins_at + kMaxTilesPerBlock * sizeof(Offsets);
  // The window of an unaligned store reaches a little past the last column.
  const int64_t shared_bytes = params.columns_at + 2 * (params.output_run_length + 8);

  // Tiles that share cache lines at the ends of their runs should run at the same time.
  std::vector<int> order = knob("K_ORDER", 0) ? plan.input_order : plan.output_order;
  const auto is_split = [&](int index) { return plan.axes[index].tile < plan.axes[index].size; };
  order.erase(std::remove_if(order.begin(), order.end(), std::not_fn(is_split)), order.end());
  if (!order.empty()) {
    const auto& other = knob("K_ORDER", 0) ? plan.output_order : plan.input_order;
    const auto next = std::find(order.begin() + 1, order.end(), *std::find_if(other.begin(), other.end(), is_split));
    if (next != order.end()) std::rotate(order.begin() + 1, next, next + 1);
  }
  params.grid_rank = 0;
  for (int index : order) {
    const TransposeAxis& axis = plan.axes[index];
    params.grid[params.grid_rank++] = {Divisor<int32_t>(axis.tile_count()),
                                       static_cast<int>(axis.tile), axis.size - axis.tile,
                                       axis.in_stride, axis.out_stride};
  }

  // Enough tiles per block to repay its tables, but no more: the hardware balances blocks best.
  const int64_t resident = kBlocksPerProcessor * device_attribute(cudaDevAttrMultiProcessorCount);
  const int64_t wanted = smaller(knob("K_TPB", 4) + params.output_run_length / knob("K_TPBDIV", 256), kMaxTilesPerBlock);
  const int64_t blocks = smaller(round_up(ceil_div(params.tile_count, wanted), resident), params.tile_count);
  params.tiles_per_block = static_cast<int>(ceil_div(params.tile_count, blocks));
  const bool consecutive = knob("K_CONSEC", 0);
  params.block_step = consecutive ? params.tiles_per_block : 1;
  params.tile_step = consecutive ? 1 : static_cast<int>(blocks);
  with_element_type<Chunk>(plan.element_size, [&](auto element) {
    using T = decltype(element);
    launch(layout.aligned_output ? tile_kernel<T, true> : tile_kernel<T, false>,
           {consecutive ? ceil_div(params.tile_count, params.tiles_per_block) : blocks, kThreads, shared_bytes}, stream, params);
  });
}

}  // namespace jaxops
