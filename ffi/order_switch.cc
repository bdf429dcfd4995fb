#include <algorithm>

#include "ffi/handler.h"

namespace jaxops {
namespace {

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

XLA_FFI_DEFINE_HANDLER(
    kCudnnOrderSwitch, cudnn_order_switch,
    bind().Arg<Input>().Ret<Input>().Attr<int64_t>("batch_rank").Attr<bool>("to_channels_first"));

}  // namespace

void add_order_switch_handlers(Handlers& handlers) {
  handlers["jaxops_cudnn_order_switch"] = kCudnnOrderSwitch;
}

}  // namespace jaxops
