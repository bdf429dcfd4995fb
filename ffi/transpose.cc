#include "ffi/checks.h"
#include "ffi/targets.h"

namespace jaxops {
namespace {

Shape read_permutation(const Call& call, size_t rank) {
  Shape axes = call.attributes.integers("axes");
  require(axes.size() == rank, "axes must permute all ", rank, " axes, got ", Shown{axes});
  require_distinct_axes(axes, rank);
  return axes;
}

Transpose transpose_of(const Call& call, Shape shape, Shape permutation) {
  const Array &x = call.operands[0], &out = call.results[0];
  const bool is_complex = x.type == ffi::C64 || x.type == ffi::C128;
  return {x.data,
          out.data,
          std::move(shape),
          std::move(permutation),
          shared_element_size(x, out),
          call.attributes.flag("conjugate") && is_complex};
}

Problem read_transpose(const Call& call) {
  const Shape& shape = call.operands[0].shape;
  Shape permutation = read_permutation(call, shape.size()), permuted = shape;
  for (size_t i = 0; i < shape.size(); ++i) permuted[i] = shape[permutation[i]];
  require_shape("the result", call.results[0], permuted);
  return transpose_of(call, shape, std::move(permutation));
}

// Reads a relayout, which is a transpose in a form that XLA's partitioner can take. Both buffers
// have the result's shape and a last axis of size 1, but the operand lies in memory as it did
// before `axes` were applied.
Problem read_relayout(const Call& call) {
  const Shape& permuted = call.results[0].shape;
  require_shape("the operand", call.operands[0], permuted);
  require(!permuted.empty() && permuted.back() == 1, "the last axis must have size 1, got ",
          Shown{permuted});
  Shape shape(permuted.size() - 1), permutation = read_permutation(call, shape.size());
  for (size_t i = 0; i < shape.size(); ++i) shape[permutation[i]] = permuted[i];
  return transpose_of(call, std::move(shape), std::move(permutation));
}

}  // namespace

const Target kTranspose{"transpose", "transpose", 1, 1, read_transpose};
const Target kRelayout{"relayout", "relayout", 1, 1, read_relayout};

}  // namespace jaxops
