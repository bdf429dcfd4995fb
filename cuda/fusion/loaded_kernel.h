// A kernel that NVRTC has compiled, loaded on the current device. This goes through the driver's
// API, since the runtime's can load such code only from CUDA 12.8 on.
#pragma once

#include <cuda.h>

#include <memory>
#include <string>

namespace jaxops {

class LoadedKernel {
 public:
  // `code` must outlive the kernel.
  LoadedKernel(const std::string& code, const std::string& name, int shared_bytes);

  void launch(unsigned blocks, unsigned threads, void** arguments, CUstream stream) const;

 private:
  std::shared_ptr<CUlib_st> library_;
  CUfunction function_;
  int shared_bytes_;
};

}  // namespace jaxops
