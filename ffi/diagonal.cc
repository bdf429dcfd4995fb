#include <cstring>

#include "ffi/handler.h"

namespace jaxops {
namespace {

using Bytes = ffi::Span<const uint8_t>;

// `band` holds the lowest and the highest diagonal, and whether super- and subdiagonals are
// right-aligned.
DiagonalLayout matrix_layout(const Input& full, const Input& packed, Integers band) {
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

// A tensor of shape batch + S + S is a batch of square matrices, and its diagonal is theirs.
DiagonalLayout tensor_layout(const Input& full, const Input& packed) {
  const Shape shape = shape_of(packed);
  const size_t full_rank = full.dimensions().size();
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

FillPattern fill_pattern(Bytes padding, const DiagonalLayout& layout) {
  require(static_cast<int64_t>(padding.size()) == layout.element_size, "padding must have ",
          layout.element_size, " bytes, got ", padding.size());
  uint8_t bytes[sizeof(FillPattern)];
  for (size_t i = 0; i < sizeof(bytes); ++i) bytes[i] = padding[i % padding.size()];
  FillPattern pattern;
  std::memcpy(&pattern, bytes, sizeof(pattern));
  return pattern;
}

template <class Problem>
void execute_unless_empty(const ffi::Context& context, const Problem& problem) {
  if (problem.layout.full_bytes() > 0) execute(context, problem);
}

ffi::Error tensor_diag(ffi::Context context, Input x, Output out) {
  return guarded("tensor_diag", [&] {
    execute_unless_empty(
        context, WriteDiagonals{tensor_layout(*out, x), data_of(x), nullptr, data_of(*out), {}});
  });
}

ffi::Error tensor_diag_part(ffi::Context context, Input x, Output out) {
  return guarded("tensor_diag_part", [&] {
    execute_unless_empty(context,
                         ReadDiagonals{tensor_layout(x, *out), data_of(x), data_of(*out), {}});
  });
}

ffi::Error matrix_diag(ffi::Context context, Input x, Output out, Integers band, Bytes padding) {
  return guarded("matrix_diag", [&] {
    const DiagonalLayout layout = matrix_layout(*out, x, band);
    execute_unless_empty(context, WriteDiagonals{layout, data_of(x), nullptr, data_of(*out),
                                                 fill_pattern(padding, layout)});
  });
}

ffi::Error matrix_diag_part(ffi::Context context, Input x, Output out, Integers band,
                            Bytes padding) {
  return guarded("matrix_diag_part", [&] {
    const DiagonalLayout layout = matrix_layout(x, *out, band);
    execute_unless_empty(
        context, ReadDiagonals{layout, data_of(x), data_of(*out), fill_pattern(padding, layout)});
  });
}

ffi::Error matrix_set_diag(ffi::Context context, Input x, Input diagonal, Output out,
                           Integers band) {
  return guarded("matrix_set_diag", [&] {
    shared_element_size(x, *out);
    require_shape("the result", *out, shape_of(x));
    execute_unless_empty(
        context,
        WriteDiagonals{
            matrix_layout(x, diagonal, band), data_of(diagonal), data_of(x), data_of(*out), {}});
  });
}

auto bind_unary() { return bind().Arg<Input>().Ret<Input>(); }
auto bind_padded() { return bind_unary().Attr<Integers>("band").Attr<Bytes>("padding"); }

XLA_FFI_DEFINE_HANDLER(kTensorDiag, tensor_diag, bind_unary(), {kCapturable});
XLA_FFI_DEFINE_HANDLER(kTensorDiagPart, tensor_diag_part, bind_unary(), {kCapturable});
XLA_FFI_DEFINE_HANDLER(kMatrixDiag, matrix_diag, bind_padded(), {kCapturable});
XLA_FFI_DEFINE_HANDLER(kMatrixDiagPart, matrix_diag_part, bind_padded(), {kCapturable});
XLA_FFI_DEFINE_HANDLER(kMatrixSetDiag, matrix_set_diag,
                       bind().Arg<Input>().Arg<Input>().Ret<Input>().Attr<Integers>("band"),
                       {kCapturable});

}  // namespace

void add_diagonal_handlers(Handlers& handlers) {
  handlers["jaxops_tensor_diag"] = kTensorDiag;
  handlers["jaxops_tensor_diag_part"] = kTensorDiagPart;
  handlers["jaxops_matrix_diag"] = kMatrixDiag;
  handlers["jaxops_matrix_diag_part"] = kMatrixDiagPart;
  handlers["jaxops_matrix_set_diag"] = kMatrixSetDiag;
}

}  // namespace jaxops
