#include <algorithm>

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

CudnnOrderSwitch::Type cudnn_type(ffi::DataType type) {
  if (type == ffi::F16) return CudnnOrderSwitch::Type::kFloat16;
  if (type == ffi::BF16) return CudnnOrderSwitch::Type::kBfloat16;
  if (type == ffi::F32) return CudnnOrderSwitch::Type::kFloat32;
  require(type == ffi::F64, "cuDNN needs F16, BF16, F32 or F64, got ", type);
  return CudnnOrderSwitch::Type::kFloat64;
}

ffi::Error cudnn_order_switch(ffi::Context context, Input x, Output out, int64_t batch_rank,
                              bool to_channels_first) {
  return guarded("order switch", [&] {
    shared_element_size(x, *out);
    const Shape last = shape_of(to_channels_first ? x : *out);
    require(batch_rank >= 1 && batch_rank <= static_cast<int64_t>(last.size()) - 2, "needs ",
            batch_rank, " batch axes, a spatial axis and channels, got ", Shown{last});
    Shape first = last;
    std::rotate(first.begin() + batch_rank, first.end() - 1, first.end());
    require_shape("the channels-first array", to_channels_first ? *out : x, first);
    const CudnnOrderSwitch problem{data_of(x),
                                   data_of(*out),
                                   product(Shape(last.begin(), last.begin() + batch_rank)),
                                   last.back(),
                                   product(Shape(last.begin() + batch_rank, last.end() - 1)),
                                   cudnn_type(x.element_type()),
                                   to_channels_first};
    if (product(last) > 0) execute(context, problem);
  });
}

auto bind_permutation() {
  return bind().Arg<Input>().Ret<Input>().Attr<Integers>("axes").Attr<bool>("conjugate");
}

XLA_FFI_DEFINE_HANDLER(kTranspose, transpose, bind_permutation(), {kCapturable});
XLA_FFI_DEFINE_HANDLER(kRelayout, relayout, bind_permutation(), {kCapturable});
XLA_FFI_DEFINE_HANDLER(
    kCudnnOrderSwitch, cudnn_order_switch,
    bind().Arg<Input>().Ret<Input>().Attr<int64_t>("batch_rank").Attr<bool>("to_channels_first"));

}  // namespace

void add_transpose_handlers(Handlers& handlers) {
  handlers["jaxops_transpose"] = kTranspose;
  handlers["jaxops_relayout"] = kRelayout;
  handlers["jaxops_cudnn_order_switch"] = kCudnnOrderSwitch;
}

}  // namespace jaxops
