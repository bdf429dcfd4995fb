// Moves diagonals between matrices and their packed form, which has one row for each diagonal:
//
//   a d .
//   . b e     <->     . d e
//   . . c             a b c
//
// Neighbouring diagonals share cache lines. So the matrices are cut into blocks of rows, and all
// the diagonals of a block are walked while it is in cache.
#include <algorithm>
#include <cstring>

#include "common/base/coverage.h"
#include "common/base/element.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/simd/simd.h"
#include "cpu/runtime/memory.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {
namespace {

// A block is rows [row_begin, row_end) of matrices [matrix_begin, matrix_end), and is contiguous in
// memory.
struct Block {
  int64_t matrix_begin, matrix_end, row_begin, row_end;
};

// Calls body(block) for all blocks, in parallel. `row_bytes` is how much of each row the kernel
// touches.
template <class Body>
void for_blocks(const DiagonalLayout& layout, int64_t row_bytes, const Threads& threads,
                Body&& body) {
  const int64_t min_rows = layout.count() > 1 ? cpu_tuning::kMinDiagonalBlockRows : 1;
  const int64_t rows = larger(cpu_tuning::kDiagonalBlockBytes / row_bytes, min_rows);
  const int64_t matrices = larger(rows / layout.rows, 1), bands = ceil_div(layout.rows, rows);
  threads.for_ranges(
      threads.workers_for(layout.matrices * layout.rows * row_bytes),
      ceil_div(layout.matrices, matrices) * bands, [&](int, int64_t begin, int64_t end) {
        for (int64_t block = begin; block < end; ++block) {
          const int64_t matrix = block / bands * matrices, row = block % bands * rows;
          body(Block{matrix, smaller(matrix + matrices, layout.matrices), row,
                     smaller(row + rows, layout.rows)});
        }
      });
}

// Calls move(index among the matrices, index among the packed diagonals) for the block's entries.
template <class Move>
void for_entries(const DiagonalLayout layout, const Block block, Move&& move) {
  const int64_t full_step = layout.rows * layout.columns;
  const int64_t packed_step = layout.count() * layout.length();
  const PackedIndex packed_index(layout);
  const int64_t highest = smaller(layout.band.highest, layout.columns - 1 - block.row_begin);
  for (int64_t diagonal = larger(layout.band.lowest, 1 - block.row_end); diagonal <= highest;
       ++diagonal) {
    const int64_t first_row = larger(block.row_begin, -diagonal);
    const int64_t count = smaller(block.row_end, layout.columns - diagonal) - first_row;
    int64_t full = block.matrix_begin * full_step + first_row * (layout.columns + 1) + diagonal;
    int64_t packed = packed_index(block.matrix_begin, first_row, first_row + diagonal);
    for (int64_t matrix = block.matrix_begin; matrix < block.matrix_end; ++matrix) {
      for (int64_t i = 0; i < count; ++i) move(full + i * (layout.columns + 1), packed + i);
      full += full_step;
      packed += packed_step;
    }
  }
}

template <class T>
void write(const WriteDiagonals& problem, const Threads& threads) {
  const DiagonalLayout& layout = problem.layout;
  const T* packed = reinterpret_cast<const T*>(problem.packed);
  T* out = reinterpret_cast<T*>(problem.output);
  for_blocks(layout, layout.columns * sizeof(T), threads, [&](const Block& block) {
    const int64_t begin = (block.matrix_begin * layout.rows + block.row_begin) * layout.columns;
    const int64_t end = ((block.matrix_end - 1) * layout.rows + block.row_end) * layout.columns;
    if (problem.background) {
      std::memcpy(out + begin, problem.background + begin * sizeof(T), (end - begin) * sizeof(T));
    } else if ((problem.fill.low | problem.fill.high) == 0) {
      std::memset(out + begin, 0, (end - begin) * sizeof(T));
    } else {
      std::fill(out + begin, out + end, load<T>(&problem.fill));
    }
    for_entries(layout, block, [out, packed](int64_t to, int64_t from) { out[to] = packed[from]; });
  });
}

template <class T>
void pad_diagonals(const DiagonalLayout layout, const Block block, T* packed, T fill) {
  const int64_t length = layout.length(), count = layout.count();
  for (int64_t index = 0; index < count; ++index) {
    const Range entries = layout.positions_of(layout.band.highest - index);
    if (entries.end - entries.begin == length) continue;
    for (int64_t matrix = block.matrix_begin; matrix < block.matrix_end; ++matrix) {
      T* row = packed + (matrix * count + index) * length;
      std::fill(row, row + entries.begin, fill);
      std::fill(row + entries.end, row + length, fill);
    }
  }
}

template <class T>
void read(const ReadDiagonals& problem, const Threads& threads) {
  const DiagonalLayout& layout = problem.layout;
  const T* in = reinterpret_cast<const T*>(problem.input);
  T* packed = reinterpret_cast<T*>(problem.packed);
  const int64_t row_bytes =
      smaller(layout.columns * sizeof(T), layout.count() * sizeof(T) + 2 * kCacheLine);
  for_blocks(layout, row_bytes, threads, [&](const Block& block) {
    if (block.row_begin == 0) pad_diagonals(layout, block, packed, load<T>(&problem.fill));
    for_entries(layout, block, [in, packed](int64_t from, int64_t to) { packed[to] = in[from]; });
  });
}

}  // namespace

void write_diagonals(const WriteDiagonals& problem, const Threads& threads) {
  cover(problem.background ? "diagonals: replace" : "diagonals: fill");
  with_element_type(problem.layout.element_size,
                    [&](auto element) { write<decltype(element)>(problem, threads); });
}

void read_diagonals(const ReadDiagonals& problem, const Threads& threads) {
  cover("diagonals: read");
  with_element_type(problem.layout.element_size,
                    [&](auto element) { read<decltype(element)>(problem, threads); });
}

}  // namespace jaxops::JAXOPS_ISA
