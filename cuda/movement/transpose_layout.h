// How a tile of a transpose lies in shared memory.
//
// The tile is stored as its input rows, the runs that are contiguous in the input. Every stride in
// shared memory equals the input's stride modulo 16. So an aligned chunk of the input is an aligned
// chunk of the tile, however odd the shape, and an element's place is still a sum over its axes.
// One word of padding every 2^pad_shift bytes then spreads the reads of an output row over the
// banks.
#pragma once

#include <vector>

#include "common/movement/transpose.h"

namespace jaxops {

struct TileLayout {
  // In each loop, `in_stride` is in shared memory and `out_stride` in global memory.
  std::vector<Loop> input_rows, output_rows, output_run;
  int64_t input_run_bytes, chunks_per_row;
  bool aligned_output;  // Whether every output row starts and ends on a chunk.
  int64_t bytes;        // The tile's size before padding.
  int pad_shift, pad_bytes;

  int64_t chunks() const { return iteration_count(input_rows) * chunks_per_row; }
  int64_t padded(int64_t address) const { return address + (address >> pad_shift) * pad_bytes; }

  // Shared memory holds the tile, then its origin, then a table with 8 bytes for each row, and then
  // a table with 2 bytes for each column of an output row.
  int64_t origin_at() const { return round_up(padded(bytes), 32); }
  int64_t rows_at() const { return origin_at() + sizeof(Offsets); }
  int64_t columns_at() const {
    const int64_t rows = iteration_count(output_rows) + iteration_count(input_rows);
    return round_up(rows_at() + 8 * rows, 32);
  }
  // The table of columns has 8 spare entries, because an unaligned store reads a little past the
  // last.
  int64_t shared_bytes() const { return columns_at() + 2 * (iteration_count(output_run) + 8); }
};

// Returns how many elements one thread gathers and stores together.
constexpr int elements_per_store(int64_t element_size, bool aligned_output) {
  return aligned_output ? static_cast<int>(16 / element_size) : element_size <= 2 ? 4 : 1;
}

TileLayout lay_out_tile(const TransposePlan& plan);

// Sets `pad_shift` to the value that gives the first warp's reads the fewest bank conflicts.
void choose_padding(TileLayout& layout, int64_t element_size);

}  // namespace jaxops
