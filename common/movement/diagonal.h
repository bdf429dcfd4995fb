#pragma once

#include "common/base/sizes.h"
#include "common/movement/band_part.h"

namespace jaxops {

// The bits of the fill value, repeated to fill 16 bytes.
struct alignas(16) FillPattern {
  uint64_t low, high;
};

// Describes how the diagonals of a band are packed into a [diagonal count, length] array, with the
// highest diagonal first.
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

  JAXOPS_HOST_DEVICE bool is_right_aligned(bool superdiagonal) const {
    return superdiagonal ? right_align_superdiagonals : right_align_subdiagonals;
  }

  // Returns the positions that `diagonal` takes up in its packed row; the rest is padding.
  JAXOPS_HOST_DEVICE Range positions_of(int64_t diagonal) const {
    const int64_t entries = smaller(rows + smaller(diagonal, 0), columns - larger(diagonal, 0));
    const int64_t begin = is_right_aligned(diagonal >= 0) ? length() - entries : 0;
    return {begin, begin + entries};
  }

  JAXOPS_HOST_DEVICE int64_t first_entry(int64_t matrix, int64_t diagonal) const {
    return (matrix * rows + larger(-diagonal, 0)) * columns + larger(diagonal, 0);
  }
};

// Maps an entry of the band, given by its matrix, row and column, to its index in the packed array.
class PackedIndex {
 public:
  explicit PackedIndex(const DiagonalLayout& layout)
      : layout_(layout), length_(layout.length()), matrix_step_(layout.count() * length_) {}

  // The type `Index` need only be wide enough for the number of rows plus the number of columns.
  template <class Index>
  JAXOPS_HOST_DEVICE int64_t operator()(int64_t matrix, Index row, Index column) const {
    const auto least = [](Index a, Index b) { return a < b ? a : b; };
    const Index length = static_cast<Index>(length_);
    const Index to_end =
        least(static_cast<Index>(layout_.rows) - row, static_cast<Index>(layout_.columns) - column);
    const Index position =
        layout_.is_right_aligned(column >= row) ? length - to_end : least(row, column);
    const Index from_top = static_cast<Index>(layout_.band.highest) - (column - row);
    return matrix * matrix_step_ + int64_t{from_top} * length + position;
  }

 private:
  DiagonalLayout layout_;
  int64_t length_, matrix_step_;
};

// The problem of building matrices from packed diagonals. The entries off those diagonals come from
// `background` if there is one, and are `fill` otherwise.
struct WriteDiagonals {
  DiagonalLayout layout;
  const char* packed;
  char* output;
  FillPattern fill = {};
  bool has_background = false;
  const char* background = nullptr;
};

struct ReadDiagonals {
  DiagonalLayout layout;
  const char* input;
  char* packed;
  FillPattern fill = {};
};

}  // namespace jaxops
