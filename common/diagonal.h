#pragma once

#include "common/band_part.h"
#include "common/sizes.h"

namespace jaxops {

// One element's bits, repeated to fill 16 bytes.
struct alignas(16) FillPattern {
  uint64_t low, high;
};

// How the diagonals of a band are packed into a [diagonal count, length] array, highest first.
struct DiagonalLayout {
  int64_t matrices, rows, columns, element_size;
  Band band;
  bool right_align_superdiagonals, right_align_subdiagonals;

  JAXOPS_HOST_DEVICE int64_t count() const { return band.highest - band.lowest + 1; }

  JAXOPS_HOST_DEVICE int64_t length() const {
    return smaller(rows + smaller(band.highest, 0), columns - larger(band.lowest, 0));
  }

  JAXOPS_HOST_DEVICE int64_t full_bytes() const { return matrices * rows * columns * element_size; }
  JAXOPS_HOST_DEVICE int64_t packed_bytes() const {
    return matrices * count() * length() * element_size;
  }

  // The positions that `diagonal` takes up in its packed row; the rest is padding.
  JAXOPS_HOST_DEVICE Range positions_of(int64_t diagonal) const {
    const int64_t entries = smaller(rows + smaller(diagonal, 0), columns - larger(diagonal, 0));
    const bool right = diagonal >= 0 ? right_align_superdiagonals : right_align_subdiagonals;
    const int64_t begin = right ? length() - entries : 0;
    return {begin, begin + entries};
  }

  JAXOPS_HOST_DEVICE int64_t packed_index(int64_t matrix, int64_t row, int64_t column) const {
    const int64_t diagonal = column - row;
    return (matrix * count() + band.highest - diagonal) * length() + positions_of(diagonal).begin +
           smaller(row, column);
  }

  JAXOPS_HOST_DEVICE int64_t first_entry(int64_t matrix, int64_t diagonal) const {
    return (matrix * rows + larger(-diagonal, 0)) * columns + larger(diagonal, 0);
  }
};

// Builds matrices from packed diagonals. Other entries come from `background`, or else are `fill`.
struct WriteDiagonals {
  DiagonalLayout layout;
  const char* packed;
  const char* background;
  char* output;
  FillPattern fill;
};

struct ReadDiagonals {
  DiagonalLayout layout;
  const char* input;
  char* packed;
  FillPattern fill;
};

}  // namespace jaxops
