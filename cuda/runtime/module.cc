#include <cuda_runtime.h>
#include <cudnn.h>
#include <cufft.h>
#include <nanobind/nanobind.h>

#include "ffi/registry.h"

namespace {

nanobind::dict library_versions() {
  int cufft = 0;
  cufftGetVersion(&cufft);
  nanobind::dict versions;
  versions["CUDA runtime"] = CUDART_VERSION;
  versions["cuFFT"] = cufft;
  versions["cuDNN"] = cudnnGetVersion();
  return versions;
}

}  // namespace

NB_MODULE(_cuda, module) {
  jaxops::define_shared_functions(module);
  module.def("library_versions", library_versions);
}
