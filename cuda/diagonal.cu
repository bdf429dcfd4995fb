#include "common/element.h"
#include "common/routes.h"
#include "cuda/banded.cuh"
#include "cuda/kernels.h"

namespace jaxops {
namespace {

constexpr int kReadThreads = 256;

template <class T>
struct DiagonalSource {
  WriteDiagonals problem;
  Divisor<int64_t> columns, rows;

  __device__ Band band(int64_t) const { return problem.layout.band; }

  __device__ Chunk load(int64_t offset, int64_t size, unsigned bits) const {
    if (problem.background && bits != 0xffff) return load_chunk(problem.background, offset, size);
    return {problem.fill.low, problem.fill.high};
  }

  __device__ Chunk finish(Chunk chunk, int64_t offset, unsigned bits) const {
    constexpr int kSize = sizeof(T);
    while (bits != 0) {
      const int byte = __ffs(bits) - 1;
      bits &= ~0u << (byte + kSize);
      const auto [flat_row, column] = columns.divide(static_cast<uint64_t>(offset + byte) / kSize);
      const auto [matrix, row] = rows.divide(flat_row);
      const T value = reinterpret_cast<const T*>(
          problem.packed)[problem.layout.packed_index(matrix, row, column)];
      if constexpr (kSize == kChunkBytes) {
        chunk = value;
      } else {
        const int shift = byte % 8 * 8;
        const uint64_t kept = ~(uint64_t{static_cast<T>(-1)} << shift);
        const uint64_t half = ((byte < 8 ? chunk.low : chunk.high) & kept) | uint64_t{value}
                                                                                 << shift;
        chunk = byte < 8 ? Chunk{half, chunk.high} : Chunk{chunk.low, half};
      }
    }
    return chunk;
  }
};

struct ReadParams {
  ReadDiagonals problem;
  Divisor<int64_t> length, count;
};

template <class T>
__global__ void __launch_bounds__(kReadThreads) read_kernel(const ReadParams params) {
  const DiagonalLayout& layout = params.problem.layout;
  const int64_t index = int64_t{blockIdx.x} * kReadThreads + threadIdx.x;
  const auto [packed_row, position] = params.length.divide(index);
  const auto [matrix, from_top] = params.count.divide(packed_row);
  if (matrix >= layout.matrices) return;
  const int64_t diagonal = layout.band.highest - from_top;
  const Range entries = layout.positions_of(diagonal);
  T value;
  memcpy(&value, &params.problem.fill, sizeof(T));
  if (entries.begin <= position && position < entries.end) {
    value = reinterpret_cast<const T*>(
        params.problem.input)[layout.first_entry(matrix, diagonal) +
                              (position - entries.begin) * (layout.columns + 1)];
  }
  reinterpret_cast<T*>(params.problem.packed)[index] = value;
}

}  // namespace

void write_diagonals(const WriteDiagonals& problem, const Stream& stream) {
  take_route(problem.background ? "diagonals: replace" : "diagonals: fill");
  const DiagonalLayout& layout = problem.layout;
  with_element_type<Chunk>(layout.element_size, [&](auto element) {
    const DiagonalSource<decltype(element)> source{problem, Divisor<int64_t>(layout.columns),
                                                   Divisor<int64_t>(layout.rows)};
    write_banded(source, problem.output, layout.matrices, layout.rows, layout.columns,
                 layout.element_size, stream);
  });
}

void read_diagonals(const ReadDiagonals& problem, const Stream& stream) {
  take_route("diagonals: read");
  const DiagonalLayout& layout = problem.layout;
  const ReadParams params{problem, Divisor<int64_t>(layout.length()),
                          Divisor<int64_t>(layout.count())};
  const int64_t blocks = ceil_div(layout.packed_bytes() / layout.element_size, kReadThreads);
  with_element_type<Chunk>(layout.element_size, [&](auto element) {
    launch(read_kernel<decltype(element)>, {blocks, kReadThreads}, stream, params);
  });
}

}  // namespace jaxops
