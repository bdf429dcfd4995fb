#include <algorithm>

#include "ffi/checks.h"
#include "ffi/targets.h"

namespace jaxops {
namespace {

CudnnOrderSwitch::Type cudnn_type(ffi::DataType type) {
  if (type == ffi::F16) return CudnnOrderSwitch::Type::kFloat16;
  if (type == ffi::BF16) return CudnnOrderSwitch::Type::kBfloat16;
  if (type == ffi::F32) return CudnnOrderSwitch::Type::kFloat32;
  require(type == ffi::F64, "cuDNN needs F16, BF16, F32 or F64, got ", type);
  return CudnnOrderSwitch::Type::kFloat64;
}

Problem read_order_switch(const Call& call) {
  const Array &x = call.operands[0], &out = call.results[0];
  const int64_t batch_rank = call.attributes.integer("batch_rank");
  const bool to_channels_first = call.attributes.flag("to_channels_first");
  shared_element_size(x, out);
  const Shape& last = (to_channels_first ? x : out).shape;
  require(batch_rank >= 1 && batch_rank <= static_cast<int64_t>(last.size()) - 2, "needs ",
          batch_rank, " batch axes, a spatial axis and channels, got ", Shown{last});
  Shape first = last;
  std::rotate(first.begin() + batch_rank, first.end() - 1, first.end());
  require_shape("the channels-first array", to_channels_first ? out : x, first);
  return CudnnOrderSwitch{product(Shape(last.begin(), last.begin() + batch_rank)), last.back(),
                          product(Shape(last.begin() + batch_rank, last.end() - 1)),
                          cudnn_type(x.type), to_channels_first};
}

}  // namespace

const Target kCudnnOrderSwitch{"cudnn_order_switch",   "order switch", 1, 1, read_order_switch,
                               /*is_capturable=*/false};

}  // namespace jaxops
