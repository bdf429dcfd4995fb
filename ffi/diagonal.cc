#include <cstring>

#include "ffi/checks.h"
#include "ffi/targets.h"

namespace jaxops {
namespace {

// Checks and returns the layout of matrices and their packed diagonals. The attribute `band` holds
// the lowest and the highest diagonal, and whether super- and subdiagonals are right-aligned.
DiagonalLayout matrix_layout(const Array& full, const Array& packed, const Call& call) {
  const Shape band = call.attributes.integers("band");
  require(band.size() == 4, "band must have 4 entries, got ", band.size());
  const auto [batch, rows, columns] = matrices_of(full);
  const int64_t lowest = band[0], highest = band[1];
  require(
      lowest <= highest && (lowest > -rows || lowest == 0) && (highest < columns || highest == 0),
      "diagonals ", lowest, " to ", highest, " must lie in a ", rows, " x ", columns, " matrix");
  const DiagonalLayout layout{
      product(batch),    rows,         columns,     shared_element_size(full, packed),
      {lowest, highest}, band[2] != 0, band[3] != 0};
  Shape expected = batch;
  if (layout.count() > 1) expected.push_back(layout.count());
  expected.push_back(layout.length());
  require_shape("the diagonals", packed, expected);
  return layout;
}

// Checks and returns the layout of a tensor and its diagonal. A tensor of shape batch + S + S is a
// batch of square matrices of side product(S), and has their diagonals.
DiagonalLayout tensor_layout(const Array& full, const Array& packed) {
  const Shape& shape = packed.shape;
  const size_t full_rank = full.shape.size();
  require(full_rank > shape.size() && full_rank <= 2 * shape.size(), "a diagonal of shape ",
          Shown{shape}, " cannot belong to a tensor of rank ", full_rank);
  const auto middle = shape.end() - static_cast<int64_t>(full_rank - shape.size());
  Shape expected = shape;
  expected.insert(expected.end(), middle, shape.end());
  require_shape("the tensor", full, expected);
  const int64_t side = product(Shape(middle, shape.end()));
  return {product(Shape(shape.begin(), middle)),
          side,
          side,
          shared_element_size(full, packed),
          {0, 0},
          false,
          false};
}

FillPattern fill_pattern(const Call& call, const DiagonalLayout& layout) {
  const std::vector<uint8_t> padding = call.attributes.bytes("padding");
  require(static_cast<int64_t>(padding.size()) == layout.element_size, "padding must have ",
          layout.element_size, " bytes, got ", padding.size());
  uint8_t bytes[sizeof(FillPattern)];
  for (size_t i = 0; i < sizeof(bytes); ++i) bytes[i] = padding[i % padding.size()];
  FillPattern pattern;
  std::memcpy(&pattern, bytes, sizeof(pattern));
  return pattern;
}

Problem read_tensor_diag(const Call& call) {
  const Array &x = call.operands[0], &out = call.results[0];
  return WriteDiagonals{tensor_layout(out, x), x.data, out.data};
}

Problem read_tensor_diag_part(const Call& call) {
  const Array &x = call.operands[0], &out = call.results[0];
  return ReadDiagonals{tensor_layout(x, out), x.data, out.data};
}

Problem read_matrix_diag(const Call& call) {
  const Array &x = call.operands[0], &out = call.results[0];
  const DiagonalLayout layout = matrix_layout(out, x, call);
  return WriteDiagonals{layout, x.data, out.data, fill_pattern(call, layout)};
}

Problem read_matrix_diag_part(const Call& call) {
  const Array &x = call.operands[0], &out = call.results[0];
  const DiagonalLayout layout = matrix_layout(x, out, call);
  return ReadDiagonals{layout, x.data, out.data, fill_pattern(call, layout)};
}

Problem read_matrix_set_diag(const Call& call) {
  const Array &x = call.operands[0], &diagonal = call.operands[1], &out = call.results[0];
  shared_element_size(x, out);
  require_shape("the result", out, x.shape);
  return WriteDiagonals{matrix_layout(x, diagonal, call), diagonal.data, out.data, {},
                        /*has_background=*/true,          x.data};
}

}  // namespace

const Target kTensorDiag{"tensor_diag", "tensor_diag", 1, 1, read_tensor_diag};
const Target kTensorDiagPart{"tensor_diag_part", "tensor_diag_part", 1, 1, read_tensor_diag_part};
const Target kMatrixDiag{"matrix_diag", "matrix_diag", 1, 1, read_matrix_diag};
const Target kMatrixDiagPart{"matrix_diag_part", "matrix_diag_part", 1, 1, read_matrix_diag_part};
const Target kMatrixSetDiag{"matrix_set_diag", "matrix_set_diag", 2, 1, read_matrix_set_diag};

}  // namespace jaxops
