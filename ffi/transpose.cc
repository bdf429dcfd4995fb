#include "ffi/handler.h"

namespace jaxops {
namespace {

Shape permutation_of(Integers axes, size_t rank) {
  const Shape permutation = to_shape(axes);
  require(axes.size() == rank, "axes must permute all ", rank, " axes, got ", Shown{permutation});
  require_distinct_axes(permutation, rank);
  return permutation;
}

void move(const ffi::Context& context, const Input& x, const Input& out, Shape shape,
          Shape permutation, bool conjugate) {
  const bool is_complex = x.element_type() == ffi::C64 || x.element_type() == ffi::C128;
  const Transpose problem{data_of(x),
                          data_of(out),
                          std::move(shape),
                          std::move(permutation),
                          shared_element_size(x, out),
                          conjugate && is_complex};
  if (problem.bytes() > 0) execute(context, problem);
}

ffi::Error transpose(ffi::Context context, Input x, Output out, Integers axes, bool conjugate) {
  return guarded("transpose", [&] {
    Shape shape = shape_of(x), permutation = permutation_of(axes, shape.size()), permuted = shape;
    for (size_t i = 0; i < shape.size(); ++i) permuted[i] = shape[permutation[i]];
    require_shape("the result", *out, permuted);
    move(context, x, *out, std::move(shape), std::move(permutation), conjugate);
  });
}

// A transpose as XLA's partitioner can take it. Both buffers have the result's shape and a last
// axis of size 1, but the operand lies in memory as it did before `axes` were applied.
ffi::Error relayout(ffi::Context context, Input x, Output out, Integers axes, bool conjugate) {
  return guarded("relayout", [&] {
    const Shape permuted = shape_of(*out);
    require_shape("the operand", x, permuted);
    require(!permuted.empty() && permuted.back() == 1, "the last axis must have size 1, got ",
            Shown{permuted});
    Shape shape(permuted.size() - 1), permutation = permutation_of(axes, shape.size());
    for (size_t i = 0; i < shape.size(); ++i) shape[permutation[i]] = permuted[i];
    move(context, x, *out, std::move(shape), std::move(permutation), conjugate);
  });
}

auto bind_permutation() {
  return bind().Arg<Input>().Ret<Input>().Attr<Integers>("axes").Attr<bool>("conjugate");
}

XLA_FFI_DEFINE_HANDLER(kTranspose, transpose, bind_permutation(), {kCapturable});
XLA_FFI_DEFINE_HANDLER(kRelayout, relayout, bind_permutation(), {kCapturable});

}  // namespace

void add_transpose_handlers(Handlers& handlers) {
  handlers["jaxops_transpose"] = kTranspose;
  handlers["jaxops_relayout"] = kRelayout;
}

}  // namespace jaxops
