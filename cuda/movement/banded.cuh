// The kernel behind band part and the diagonals' writes. It treats the output as one flat run of
// chunks, whatever the width of the rows, so every access is whole and aligned:
//
//   rows    | # # . . . | # # # . . | . # # # . | . . # # # |     (# is in the band)
//   chunks  |       |       |       |       |       |
//
// Each thread works out which bytes of its chunk lie in the band, and a `Source` makes the chunk.
#pragma once

#include "common/movement/band_part.h"
#include "cuda/device/indexing.cuh"
#include "cuda/movement/chunk.cuh"
#include "cuda/runtime/plan.h"
#include "cuda/tuning.h"

namespace jaxops {

// Widens the low 8 bits into 8 bytes of all ones or all zeros.
__device__ __forceinline__ uint64_t bits_to_bytes(unsigned bits) {
  const auto widen = [](unsigned nibble) { return (nibble * 0x00204081u & 0x01010101u) * 0xffu; };
  return uint64_t{widen(bits >> 4 & 15)} << 32 | widen(bits & 15);
}

// The part of the output that one launch writes. Offsets count bytes from its origin, and so fit
// 32 bits however many matrices there are.
template <class Index>
class Slice {
 public:
  struct Place {
    int64_t matrix;
    Index row, column_byte;
  };

  Slice(Range range, int64_t matrix_rows, int64_t bytes_per_row)
      : origin(range.begin),
        bytes(static_cast<Index>(range.end - range.begin)),
        row_bytes(bytes_per_row),
        rows(matrix_rows),
        first_{origin / bytes_per_row / matrix_rows,
               static_cast<Index>(origin / bytes_per_row % matrix_rows),
               static_cast<Index>(origin % bytes_per_row)} {}

  __device__ Place locate(Index offset) const {
    const auto [flat_row, column_byte] = row_bytes.divide(first_.column_byte + offset);
    const auto [matrix, row] = rows.divide(first_.row + flat_row);
    return {first_.matrix + matrix, row, column_byte};
  }

  // Loads the chunk at `offset` from an array that is laid out like the output.
  __device__ Chunk load(const char* array, Index offset) const {
    return load_chunk(array + origin, offset, bytes);
  }

  int64_t origin;
  Index bytes;
  Divisor<Index> row_bytes, rows;

 private:
  Place first_;
};

namespace banded_detail {

constexpr int kThreads = cuda_tuning::kMoveThreads,
              kChunksPerThread = cuda_tuning::kBandChunksPerThread;
constexpr int64_t kSliceBytes = 1 << 30;

template <class Index, class Source>
struct Params {
  Source source;
  Slice<Index> slice;
  Index element_size;
};

// Returns a bit for each byte of the chunk at `offset`, which is set if that byte lies in the band.
template <class Index, class Source>
__device__ __forceinline__ unsigned bytes_in_band(const Params<Index, Source>& params,
                                                  const Buffers& buffers, Index offset) {
  const Slice<Index>& slice = params.slice;
  const Index row_bytes = slice.row_bytes.value();
  auto [matrix, row, column_byte] = slice.locate(offset);
  const Index end = min(Index{kChunkBytes}, slice.bytes - offset);
  unsigned bits = 0;
  for (Index start = -column_byte; start < end; start += row_bytes) {
    const Band band = params.source.band(buffers, matrix);
    const Index first =
        max((row + static_cast<Index>(band.lowest)) * params.element_size, Index{0});
    const Index last =
        min((row + static_cast<Index>(band.highest) + 1) * params.element_size, row_bytes);
    const Index from = max(start + first, Index{0}), to = min(start + last, end);
    if (from < to) bits |= (1u << to) - (1u << from);
    if (++row == slice.rows.value()) row = 0, ++matrix;
  }
  return bits;
}

template <class Index, class Source>
__global__ void __launch_bounds__(kThreads)
    kernel(const Params<Index, Source> params, const Buffers buffers) {
  const Slice<Index>& slice = params.slice;
  const auto offset = [](int i) {
    return static_cast<Index>(((blockIdx.x * kChunksPerThread + i) * kThreads + threadIdx.x) *
                              kChunkBytes);
  };
  unsigned bits[kChunksPerThread];
  typename Source::Loaded loaded[kChunksPerThread];
#pragma unroll
  for (int i = 0; i < kChunksPerThread; ++i) {
    bits[i] = offset(i) < slice.bytes ? bytes_in_band(params, buffers, offset(i)) : 0;
  }
#pragma unroll
  for (int i = 0; i < kChunksPerThread; ++i) {
    loaded[i] = params.source.load(buffers, slice, offset(i), bits[i]);
  }
#pragma unroll
  for (int i = 0; i < kChunksPerThread; ++i) {
    store_chunk(buffers[Buffer::kResult] + slice.origin, offset(i), slice.bytes,
                params.source.finish(buffers, loaded[i], slice, offset(i), bits[i]));
  }
}

}  // namespace banded_detail

// Adds the launches that write the matrices from a Source. A Source has three methods, which all
// take the buffers first. band(matrix) returns a matrix's band. load(slice, offset, bits in band)
// only starts the reads for a chunk. finish(what load returned, slice, offset, bits) makes the
// chunk.
template <class Source>
void add_banded_write(Plan& plan, const Source& source, int64_t matrices, int64_t rows,
                      int64_t columns, int64_t element_size) {
  using namespace banded_detail;
  const int64_t bytes = matrices * rows * columns * element_size;
  const auto run = [&](auto index) {
    using Index = decltype(index);
    for (int64_t origin = 0; origin < bytes; origin += kSliceBytes) {
      const Slice<Index> slice({origin, smaller(origin + kSliceBytes, bytes)}, rows,
                               columns * element_size);
      plan.launch(kernel<Index, Source>,
                  {ceil_div(slice.bytes, kThreads * kChunksPerThread * kChunkBytes), kThreads},
                  Params<Index, Source>{source, slice, static_cast<Index>(element_size)});
    }
  };
  (rows + columns) * element_size < kSliceBytes ? run(int32_t{}) : run(int64_t{});
}

}  // namespace jaxops
