#include "cuda/fusion/loaded_kernel.h"

#include "cuda/runtime/libraries.h"
#include "cuda/runtime/runtime.h"

namespace jaxops {
namespace {

void check(CUresult status, const char* action) {
  if (status == CUDA_SUCCESS) return;
  const char* cause = nullptr;
  JAXOPS_DRIVER(cuGetErrorString)(status, &cause);
  const std::string message = concat(action, " failed: ", cause ? cause : "unknown error");
  if (status == CUDA_ERROR_OUT_OF_MEMORY) throw OutOfMemory(message);
  throw std::runtime_error(message);
}

std::shared_ptr<CUlib_st> load_library(const std::string& code) {
  CUlibrary library;
  check(JAXOPS_DRIVER(cuLibraryLoadData)(&library, code.data(), nullptr, nullptr, 0, nullptr,
                                         nullptr, 0),
        "loading a fused kernel");
  return {library, [device = current_device()](CUlibrary done) {
            release_on_device(device, [done] { JAXOPS_DRIVER(cuLibraryUnload)(done); });
          }};
}

}  // namespace

LoadedKernel::LoadedKernel(const std::string& code, const std::string& name, int shared_bytes)
    : library_(load_library(code)), shared_bytes_(shared_bytes) {
  CUkernel kernel;
  check(JAXOPS_DRIVER(cuLibraryGetKernel)(&kernel, library_.get(), name.c_str()),
        "finding a fused kernel");
  check(JAXOPS_DRIVER(cuKernelGetFunction)(&function_, kernel), "loading a fused kernel");
  check(JAXOPS_DRIVER(cuFuncSetAttribute)(
            function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes),
        "setting a fused kernel's shared memory");
}

void LoadedKernel::launch(unsigned blocks, unsigned threads, void** arguments,
                          CUstream stream) const {
  check(JAXOPS_DRIVER(cuLaunchKernel)(function_, blocks, 1, 1, threads, 1, 1, shared_bytes_, stream,
                                      arguments, nullptr),
        "launching a fused kernel");
}

}  // namespace jaxops
