// Switches between NCHW and NHWC with cuDNN. Nothing else needs that library.
#include <cudnn.h>

#include <memory>
#include <mutex>

#include "cuda/runtime/libraries.h"
#include "cuda/runtime/planners.h"

// cudnnTransformTensor is deprecated, but it is what implementation="cudnn" promises.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace jaxops {
namespace {

void check(cudnnStatus_t status, const char* action) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  throw std::runtime_error(concat(action, " failed: ", JAXOPS_CUDNN(cudnnGetErrorString)(status)));
}

// A handle serves one device, and one thread at a time.
struct DeviceHandle {
  DeviceHandle() { check(JAXOPS_CUDNN(cudnnCreate)(&handle), "cudnnCreate"); }

  std::mutex mutex;
  cudnnHandle_t handle;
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
  check(JAXOPS_CUDNN(cudnnCreateTensorDescriptor)(&raw), "cudnnCreateTensorDescriptor");
  std::shared_ptr<cudnnTensorStruct> descriptor(raw, JAXOPS_CUDNN(cudnnDestroyTensorDescriptor));
  check(JAXOPS_CUDNN(cudnnSetTensor4dDescriptor)(
            raw, channels_first ? CUDNN_TENSOR_NCHW : CUDNN_TENSOR_NHWC, data_type(problem.type),
            static_cast<int>(problem.batch), static_cast<int>(problem.channels), 1,
            static_cast<int>(problem.pixels)),
        "cudnnSetTensor4dDescriptor");
  return descriptor;
}

}  // namespace

size_t cudnn_version() { return JAXOPS_CUDNN(cudnnGetVersion)(); }

void add_steps(Plan& plan, const CudnnOrderSwitch& problem) {
  const int64_t elements = problem.batch * problem.channels * problem.pixels;
  require(elements <= INT32_MAX, "cuDNN takes at most ", INT32_MAX, " elements, got ", elements);
  DeviceHandle& shared = per_device<DeviceHandle>();
  plan.add([&shared, from = describe(problem, !problem.to_channels_first),
            to = describe(problem, problem.to_channels_first),
            is_double = problem.type == CudnnOrderSwitch::Type::kFloat64](const Buffers& buffers,
                                                                          cudaStream_t stream) {
    const std::lock_guard lock(shared.mutex);
    check(JAXOPS_CUDNN(cudnnSetStream)(shared.handle, stream), "cudnnSetStream");
    const auto transform = [&](auto one) {
      const decltype(one) zero = 0;
      check(JAXOPS_CUDNN(cudnnTransformTensor)(shared.handle, &one, from.get(),
                                               buffers[Buffer::kOperand], &zero, to.get(),
                                               buffers[Buffer::kResult]),
            "cudnnTransformTensor");
    };
    is_double ? transform(1.0) : transform(1.0f);
  });
}

}  // namespace jaxops
