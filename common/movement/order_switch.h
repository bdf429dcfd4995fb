#pragma once

#include "common/base/sizes.h"

namespace jaxops {

// A transpose between channels-last and channels-first order that the caller wants cuDNN to do.
struct CudnnOrderSwitch {
  enum class Type { kFloat16, kBfloat16, kFloat32, kFloat64 };

  int64_t batch, channels, pixels;
  Type type;
  bool to_channels_first;
};

}  // namespace jaxops
