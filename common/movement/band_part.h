#pragma once

#include "common/base/sizes.h"

namespace jaxops {

// A band of a matrix: the diagonals (column minus row) from `lowest` to `highest`, both included.
struct Band {
  int64_t lowest, highest;

  // Returns the columns of `row` that lie in the band, which may be none.
  JAXOPS_HOST_DEVICE Range columns_of(int64_t row, int64_t columns) const {
    const int64_t begin = smaller(larger(row + lowest, 0), columns);
    return {begin, larger(smaller(row + highest + 1, columns), begin)};
  }
};

struct BandPart {
  const char* input;
  char* output;
  int64_t matrices, rows, columns, element_size;
  Band kept;  // The band to keep. Both of its bounds lie within [-rows, columns].
  // An optional array of (lower, upper) pairs that replace `kept`. Each pair serves
  // `matrices_per_bound` consecutive matrices.
  const void* bounds = nullptr;
  int bound_size = 0;  // The bytes in one integer of `bounds`, or 0 if there is no such array.
  int64_t matrices_per_bound = 1;

  JAXOPS_HOST_DEVICE int64_t bytes() const { return matrices * rows * columns * element_size; }

  JAXOPS_HOST_DEVICE Band band(int64_t bound_index) const {
    return bounds ? between(read_bound(2 * bound_index), read_bound(2 * bound_index + 1)) : kept;
  }

  // Returns the band of `lower` subdiagonals and `upper` superdiagonals. A negative number stands
  // for all of them.
  JAXOPS_HOST_DEVICE Band between(int64_t lower, int64_t upper) const {
    return {lower < 0 ? -rows : -smaller(lower, rows),
            upper < 0 ? columns : smaller(upper, columns)};
  }

  JAXOPS_HOST_DEVICE int64_t read_bound(int64_t index) const {
    return bound_size == 8 ? static_cast<const int64_t*>(bounds)[index]
                           : static_cast<const int32_t*>(bounds)[index];
  }
};

}  // namespace jaxops
