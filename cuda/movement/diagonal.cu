// Matrices are built from their diagonals by a Source for banded.cuh. Reading diagonals takes a
// thread for each entry, since no two of them share a chunk of the matrix.
#include "common/base/coverage.h"
#include "common/base/element.h"
#include "cuda/movement/banded.cuh"
#include "cuda/runtime/planners.h"

namespace jaxops {
namespace {

constexpr int kReadThreads = cuda_tuning::kMoveThreads;

template <class T>
struct DiagonalSource {
  // Most chunks hold at most one entry of the band, so `load` reads only the first, and `finish`
  // reads any others.
  struct Loaded {
    Chunk background;
    T entry;
  };

  WriteDiagonals problem;
  PackedIndex packed_index;

  __device__ Band band(const Buffers&, int64_t) const { return problem.layout.band; }

  template <class Index>
  __device__ Loaded load(const Buffers& buffers, const Slice<Index>& slice, Index offset,
                         unsigned bits) const {
    return {problem.has_background && bits != 0xffff ? slice.load(buffers[Buffer::kOperand], offset)
                                                     : Chunk{problem.fill.low, problem.fill.high},
            bits ? first_entry(buffers, slice, offset, bits) : T{}};
  }

  template <class Index>
  __device__ Chunk finish(const Buffers& buffers, Loaded loaded, const Slice<Index>& slice,
                          Index offset, unsigned bits) const {
    auto [chunk, entry] = loaded;
    while (bits != 0) {
      const int byte = __ffs(bits) - 1;
      chunk = with_entry(chunk, byte, entry);
      bits &= ~0u << (byte + sizeof(T));
      if (bits != 0) entry = first_entry(buffers, slice, offset, bits);
    }
    return chunk;
  }

  template <class Index>
  __device__ T first_entry(const Buffers& buffers, const Slice<Index>& slice, Index offset,
                           unsigned bits) const {
    const auto [matrix, row, column_byte] = slice.locate(offset + __ffs(bits) - 1);
    const auto column = static_cast<Index>(column_byte / sizeof(T));
    return reinterpret_cast<const T*>(
        buffers[Buffer::kLastOperand])[packed_index(matrix, row, column)];
  }

  __device__ static Chunk with_entry(Chunk chunk, int byte, T entry) {
    if constexpr (sizeof(T) == kChunkBytes) {
      return entry;
    } else {
      const int shift = byte % 8 * 8;
      const uint64_t kept = ~(uint64_t{static_cast<T>(-1)} << shift);
      const uint64_t placed = uint64_t{entry} << shift;
      return byte < 8 ? Chunk{(chunk.low & kept) | placed, chunk.high}
                      : Chunk{chunk.low, (chunk.high & kept) | placed};
    }
  }
};

struct ReadParams {
  ReadDiagonals problem;
  Divisor<int64_t> length, count;
};

template <class T>
__global__ void __launch_bounds__(kReadThreads)
    read_kernel(const ReadParams params, const Buffers buffers) {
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
        buffers[Buffer::kOperand])[layout.first_entry(matrix, diagonal) +
                                   (position - entries.begin) * (layout.columns + 1)];
  }
  reinterpret_cast<T*>(buffers[Buffer::kResult])[index] = value;
}

}  // namespace

void add_steps(Plan& plan, const WriteDiagonals& problem) {
  cover(problem.has_background ? "diagonals: replace" : "diagonals: fill");
  const DiagonalLayout& layout = problem.layout;
  with_element_type<Chunk>(layout.element_size, [&](auto element) {
    const DiagonalSource<decltype(element)> source{problem, PackedIndex(layout)};
    add_banded_write(plan, source, layout.matrices, layout.rows, layout.columns,
                     layout.element_size);
  });
}

void add_steps(Plan& plan, const ReadDiagonals& problem) {
  cover("diagonals: read");
  const DiagonalLayout& layout = problem.layout;
  const ReadParams params{problem, Divisor<int64_t>(layout.length()),
                          Divisor<int64_t>(layout.count())};
  const int64_t blocks = ceil_div(layout.packed_bytes() / layout.element_size, kReadThreads);
  with_element_type<Chunk>(layout.element_size, [&](auto element) {
    plan.launch(read_kernel<decltype(element)>, {blocks, kReadThreads}, params);
  });
}

}  // namespace jaxops
