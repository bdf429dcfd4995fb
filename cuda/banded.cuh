// Writes a batch of matrices as one flat run of chunks, telling a `Source` which bytes of each lie
// in the band. Rows of any width, and matrices of any size, so keep full, aligned accesses.
#pragma once

#include "common/band_part.h"
#include "cuda/chunk.cuh"
#include "cuda/indexing.cuh"
#include "cuda/runtime.h"

namespace jaxops {

// Widens the low 8 bits into 8 bytes of all ones or all zeros.
__device__ __forceinline__ uint64_t bits_to_bytes(unsigned bits) {
  const auto widen = [](unsigned nibble) { return (nibble * 0x00204081u & 0x01010101u) * 0xffu; };
  return uint64_t{widen(bits >> 4 & 15)} << 32 | widen(bits & 15);
}

namespace banded_detail {

constexpr int kThreads = 256, kChunksPerThread = 2;

template <class Index, class Source>
struct Params {
  Source source;
  char* output;
  Index bytes, element_size;
  Divisor<Index> row_bytes, rows;
};

// One bit for each byte of the chunk at `offset`.
template <class Index, class Source>
__device__ __forceinline__ unsigned bytes_in_band(const Params<Index, Source>& params,
                                                  Index offset) {
  const Index row_bytes = params.row_bytes.value();
  const auto [flat_row, column_byte] = params.row_bytes.divide(offset);
  auto [matrix, row] = params.rows.divide(flat_row);
  const Index end = min(Index{kChunkBytes}, params.bytes - offset);
  unsigned bits = 0;
  for (Index start = -column_byte; start < end; start += row_bytes) {
    const Band band = params.source.band(matrix);
    const Index first =
        max((row + static_cast<Index>(band.lowest)) * params.element_size, Index{0});
    const Index last =
        min((row + static_cast<Index>(band.highest) + 1) * params.element_size, row_bytes);
    const Index from = max(start + first, Index{0}), to = min(start + last, end);
    if (from < to) bits |= (1u << to) - (1u << from);
    if (++row == params.rows.value()) row = 0, ++matrix;
  }
  return bits;
}

template <class Index, class Source>
__global__ void __launch_bounds__(kThreads) kernel(const Params<Index, Source> params) {
  const auto offset = [](int i) {
    return static_cast<Index>(
        ((Index(blockIdx.x) * kChunksPerThread + i) * kThreads + threadIdx.x) * kChunkBytes);
  };
  unsigned bits[kChunksPerThread];
  Chunk chunks[kChunksPerThread];
#pragma unroll
  for (int i = 0; i < kChunksPerThread; ++i) {
    bits[i] = offset(i) < params.bytes ? bytes_in_band(params, offset(i)) : 0;
  }
#pragma unroll
  for (int i = 0; i < kChunksPerThread; ++i) {
    chunks[i] = params.source.load(offset(i), params.bytes, bits[i]);
  }
#pragma unroll
  for (int i = 0; i < kChunksPerThread; ++i) {
    store_chunk(params.output, offset(i), params.bytes,
                params.source.finish(chunks[i], offset(i), bits[i]));
  }
}

}  // namespace banded_detail

// A Source has band(matrix), load(offset, size, bits in band) and finish(chunk, offset, bits).
template <class Source>
void write_banded(const Source& source, char* output, int64_t matrices, int64_t rows,
                  int64_t columns, int64_t element_size, const Stream& stream) {
  using namespace banded_detail;
  const int64_t bytes = matrices * rows * columns * element_size;
  const auto run = [&](auto index) {
    using Index = decltype(index);
    launch(kernel<Index, Source>,
           {ceil_div(bytes, kThreads * kChunksPerThread * kChunkBytes), kThreads}, stream,
           Params<Index, Source>{source, output, static_cast<Index>(bytes),
                                 static_cast<Index>(element_size),
                                 Divisor<Index>(columns * element_size), Divisor<Index>(rows)});
  };
  const int64_t largest_index = larger(bytes + (1 << 20), 2 * (rows + columns) * element_size);
  largest_index <= INT32_MAX ? run(int32_t{}) : run(int64_t{});
}

}  // namespace jaxops
