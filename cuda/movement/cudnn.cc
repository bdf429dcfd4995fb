#include <cudnn.h>

#include <memory>
#include <mutex>

#include "cuda/runtime/kernels.h"

// cudnnTransformTensor is deprecated, but it is what implementation="cudnn" promises.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace jaxops {
namespace {

void check(cudnnStatus_t status, const char* action) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  throw std::runtime_error(concat(action, " failed: ", cudnnGetErrorString(status)));
}

// A handle serves one device, and one thread at a time.
struct DeviceHandle {
  std::mutex mutex;
  cudnnHandle_t handle = nullptr;
};

cudnnDataType_t data_type(CudnnOrderSwitch::Type type) {
  switch (type) {
    case CudnnOrderSwitch::Type::kFloat16:
      return CUDNN_DATA_HALF;
    case CudnnOrderSwitch::Type::kBfloat16:
      return CUDNN_DATA_BFLOAT16;
    case CudnnOrderSwitch::Type::kFloat32:
      return CUDNN_DATA_FLOAT;
    default:
      return CUDNN_DATA_DOUBLE;
  }
}

auto describe(const CudnnOrderSwitch& problem, bool channels_first) {
  cudnnTensorDescriptor_t raw;
  check(cudnnCreateTensorDescriptor(&raw), "cudnnCreateTensorDescriptor");
  std::shared_ptr<cudnnTensorStruct> descriptor(raw, cudnnDestroyTensorDescriptor);
  check(cudnnSetTensor4dDescriptor(raw, channels_first ? CUDNN_TENSOR_NCHW : CUDNN_TENSOR_NHWC,
                                   data_type(problem.type), static_cast<int>(problem.batch),
                                   static_cast<int>(problem.channels), 1,
                                   static_cast<int>(problem.pixels)),
        "cudnnSetTensor4dDescriptor");
  return descriptor;
}

}  // namespace

void cudnn_order_switch(const CudnnOrderSwitch& problem, const Stream& stream) {
  const int64_t elements = problem.batch * problem.channels * problem.pixels;
  require(elements <= INT32_MAX, "cuDNN takes at most ", INT32_MAX, " elements, got ", elements);
  const auto from = describe(problem, !problem.to_channels_first);
  const auto to = describe(problem, problem.to_channels_first);

  DeviceHandle& shared = per_device<DeviceHandle>();
  const std::lock_guard lock(shared.mutex);
  if (!shared.handle) {
    cudnnHandle_t created;
    check(cudnnCreate(&created), "cudnnCreate");
    shared.handle = created;
  }
  check(cudnnSetStream(shared.handle, stream.handle), "cudnnSetStream");
  const auto transform = [&](auto one) {
    const decltype(one) zero = 0;
    check(cudnnTransformTensor(shared.handle, &one, from.get(), problem.input, &zero, to.get(),
                               problem.output),
          "cudnnTransformTensor");
  };
  problem.type == CudnnOrderSwitch::Type::kFloat64 ? transform(1.0) : transform(1.0f);
}

}  // namespace jaxops
