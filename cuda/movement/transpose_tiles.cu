// Transposes by any permutation, through tiles in shared memory. A block tabulates the offsets of
// its tile's rows and columns, so that moving an element takes look-ups and no division. Each block
// moves a single tile, because blocks start in order, which keeps DRAM pages open longer than
// persistent blocks do.
#include <algorithm>

#include "common/base/coverage.h"
#include "common/base/element.h"
#include "cuda/movement/chunk.cuh"
#include "cuda/movement/transpose_layout.h"
#include "cuda/movement/transpose_tiles.h"
#include "cuda/runtime/loop_nest.cuh"
#include "cuda/tuning.h"

namespace jaxops {
namespace {

constexpr int kThreads = cuda_tuning::kTransposeThreads,
              kChunksPerThread = cuda_tuning::kTransposeChunksPerThread,
              kBlocksPerMultiprocessor = cuda_tuning::kTransposeBlocksPerMultiprocessor;
constexpr int kMaxTileAxes = 16;

struct GridAxis {
  Divisor<int32_t> count;
  int tile;
  int64_t last_start, in_stride, out_stride;
};

using TileLoops = LoopNest<int32_t, kMaxTileAxes>;

struct TileParams {
  int64_t bytes;
  Chunk flip;
  int grid_rank;
  int input_row_count, input_run_bytes, output_row_count, output_run_length;
  Divisor<int32_t> chunks_per_row, stores_per_row;
  int pad_shift;
  int origin_at, rows_at, columns_at;  // Where the tables start in shared memory.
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
struct alignas(smaller(sizeof(T) * Count, kChunkBytes)) Pack {
  T values[Count];
};

template <class T>
struct SharedTile {
  // A Word is the unit of padding, and so the widest access that stays aligned.
  using Word = std::conditional_t<(sizeof(T) < 4), uint32_t, T>;

  char* data;
  // For each output row, this holds (its offset in global memory << 16) | its address in the tile.
  const int64_t* rows;
  // For each element of an output row, this holds its offset in the tile from the row's address.
  const uint16_t* columns;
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

// Returns how many elements of a row come before its first aligned store.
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

template <class T>
__device__ void load_rows(const TileParams& params, const SharedTile<T>& tile, const int64_t* rows,
                          const char* input, int64_t origin) {
  Chunk chunks[kChunksPerThread];
  int addresses[kChunksPerThread];
#pragma unroll
  for (int i = 0; i < kChunksPerThread; ++i) {
    const auto [row, index] = params.chunks_per_row.divide(i * kThreads + threadIdx.x);
    addresses[i] = -1;
    if (row >= params.input_row_count) continue;
    const int64_t entry = rows[row];
    const int start = (static_cast<int>(origin) & (kChunkBytes - 1)) + static_cast<uint16_t>(entry);
    const int along = index * kChunkBytes - (start & (kChunkBytes - 1));
    if (along >= params.input_run_bytes) continue;
    addresses[i] = start + along;
    chunks[i] = load_chunk(input, origin + (entry >> 16) + along, params.bytes);
  }
#pragma unroll
  for (int i = 0; i < kChunksPerThread; ++i) {
    if (addresses[i] < 0) continue;
    if constexpr (sizeof(T) >= 8) {
      chunks[i] = {chunks[i].low ^ params.flip.low, chunks[i].high ^ params.flip.high};
    }
    tile.write(addresses[i], chunks[i]);
  }
}

template <class T, bool Aligned>
__global__ void __launch_bounds__(kThreads, kBlocksPerMultiprocessor)
    tile_kernel(const __grid_constant__ TileParams params, const Buffers buffers) {
  extern __shared__ __align__(16) char shared[];
  auto& origin = *reinterpret_cast<Offsets*>(shared + params.origin_at);
  auto* const output_rows = reinterpret_cast<int64_t*>(shared + params.rows_at);
  auto* const input_rows = output_rows + params.output_row_count;
  auto* const columns = reinterpret_cast<uint16_t*>(shared + params.columns_at);

  // Each table's first entry goes to a different warp, so that short tables are filled in parallel.
  const auto fill = [](int first_thread, int count, auto&& entry) {
    for (int i = (threadIdx.x - first_thread) % kThreads; i < count; i += kThreads) entry(i);
  };
  const auto pack = [](Offsets start) { return start.out << 16 | start.in; };
  fill(0, params.input_row_count, [&](int i) { input_rows[i] = pack(params.input_rows.at(i)); });
  fill(kThreads / 4, params.output_row_count,
       [&](int i) { output_rows[i] = pack(params.output_rows.at(i)); });
  fill(kThreads / 2, params.output_run_length,
       [&](int i) { columns[i] = params.output_run.at(i).in; });
  fill(kThreads - 1, 1, [&](int) { origin = tile_origin(params, blockIdx.x); });
  __syncthreads();

  const SharedTile<T> tile{shared, output_rows, columns, params.pad_shift};
  load_rows(params, tile, input_rows, buffers[Buffer::kOperand], origin.in);
  __syncthreads();
  store_rows<T, Aligned>(params, tile, origin.in & (kChunkBytes - 1),
                         buffers[Buffer::kResult] + origin.out);
}

// Shrinks the tile until the chunks that cover its rows fit the threads' registers, and its tables
// fit beside it.
TileLayout fit_tile(TransposePlan& plan, int64_t array_bytes) {
  constexpr int64_t kMaxChunks = kThreads * kChunksPerThread, kMaxBytes = kMaxChunks * kChunkBytes;
  const int64_t max_shared = smaller(cuda_tuning::kMaxTransposeSharedBytes, max_shared_bytes());
  // A small array gets smaller tiles, to keep all multiprocessors at work.
  const int64_t share = array_bytes / (multiprocessors() * kBlocksPerMultiprocessor);
  for (int64_t budget = std::clamp(share, cuda_tuning::kMinTransposeTileBytes, kMaxBytes);;
       budget -= budget / 16) {
    choose_tile(plan, budget);
    if (plan.run_alignment(plan.output_order) < kSectorBytes) {
      choose_tile(plan, budget, cuda_tuning::kRaggedOutputWeight);
    }
    TileLayout layout = lay_out_tile(plan);
    if (layout.chunks() > kMaxChunks) continue;
    choose_padding(layout, plan.element_size);
    if (layout.shared_bytes() <= max_shared) return layout;
  }
}

// Returns the order of the grid's axes. Tiles that share cache lines at the ends of their runs
// should run at the same time, so neighbours in the output come first, and then those in the input.
std::vector<int> grid_order(const TransposePlan& plan) {
  const auto is_split = [&](int index) { return plan.axes[index].tile < plan.axes[index].size; };
  std::vector<int> order;
  std::copy_if(plan.output_order.begin(), plan.output_order.end(), std::back_inserter(order),
               is_split);
  if (order.empty()) return order;
  const int along_input = *std::find_if(plan.input_order.begin(), plan.input_order.end(), is_split);
  std::stable_partition(order.begin() + 1, order.end(),
                        [&](int index) { return index == along_input; });
  return order;
}

}  // namespace

void add_tiled_transpose(Plan& plan, const Transpose& problem, TransposePlan tiling) {
  const TileLayout layout = fit_tile(tiling, problem.bytes());
  cover(layout.aligned_output ? "transpose: aligned tiles" : "transpose: unaligned tiles");

  TileParams params;
  params.bytes = problem.bytes();
  params.flip = {problem.flip_low(), problem.flip_high()};
  params.input_row_count = static_cast<int>(iteration_count(layout.input_rows));
  params.input_run_bytes = static_cast<int>(layout.input_run_bytes);
  params.output_row_count = static_cast<int>(iteration_count(layout.output_rows));
  params.output_run_length = static_cast<int>(iteration_count(layout.output_run));
  params.chunks_per_row = Divisor<int32_t>(layout.chunks_per_row);
  params.stores_per_row = Divisor<int32_t>(larger(
      params.output_run_length / elements_per_store(tiling.element_size, layout.aligned_output),
      1));
  params.pad_shift = layout.pad_shift;
  params.input_rows = loop_nest<int32_t, kMaxTileAxes>(layout.input_rows);
  params.output_rows = loop_nest<int32_t, kMaxTileAxes>(layout.output_rows);
  params.output_run = loop_nest<int32_t, kMaxTileAxes>(layout.output_run);
  params.origin_at = static_cast<int>(layout.origin_at());
  params.rows_at = static_cast<int>(layout.rows_at());
  params.columns_at = static_cast<int>(layout.columns_at());

  params.grid_rank = 0;
  for (int index : grid_order(tiling)) {
    const TransposeAxis& axis = tiling.axes[index];
    params.grid[params.grid_rank++] = {Divisor<int32_t>(axis.tile_count()),
                                       static_cast<int>(axis.tile), axis.size - axis.tile,
                                       axis.in_stride, axis.out_stride};
  }

  with_element_type<Chunk>(tiling.element_size, [&](auto element) {
    using T = decltype(element);
    plan.launch(layout.aligned_output ? tile_kernel<T, true> : tile_kernel<T, false>,
                {tiling.tile_count(), kThreads, layout.shared_bytes()}, params);
  });
}

}  // namespace jaxops
