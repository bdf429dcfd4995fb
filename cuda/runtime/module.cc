#include <nanobind/stl/map.h>

#include "cuda/fusion/compiler.h"
#include "cuda/runtime/backend.h"
#include "cuda/runtime/libraries.h"
#include "cuda/runtime/planners.h"
#include "cuda/runtime/probe.h"
#include "ffi/python.h"
#include "ffi/staging.h"

namespace jaxops {
namespace {

// Describes CallState in the form that jax.ffi.register_ffi_type takes.
nb::dict state_type() {
  static XLA_FFI_TypeInfo info = ffi::MakeTypeInfo<CallState>();
  nb::dict type;
  type["type_id"] = nb::capsule(&CallState::id);
  type["type_info"] = nb::capsule(&info);
  return type;
}

// Returns the size in bytes of the extra result that the call's plan needs as workspace on that
// GPU, and whether the target has a capturable form.
std::tuple<int64_t, bool> workspace(int device, const std::string& target,
                                    const PythonCall::Arrays& operands,
                                    const PythonCall::Arrays& results, const nb::dict& attributes) {
  const PythonCall described(target, operands, results, attributes);
  if (described.call.has_nothing_to_write()) return {0, described.target.is_capturable};
  const Problem problem = described.target.read(described.call);
  const nb::gil_scoped_release others_may_run;
  const int64_t bytes = on_device(device, [&] { return make_plan(problem).work_bytes(); });
  return {CallWorkspace::room_for(bytes), described.target.is_capturable};
}

Shape describe_gpu(int ordinal) {
  const nb::gil_scoped_release others_may_run;
  const Device device = on_device(ordinal, describe_device);
  return {device.shared_bytes, device.l2_bytes, device.resident_chain_blocks};
}

void probe_gpu(int ordinal) {
  const nb::gil_scoped_release others_may_run;
  on_device(ordinal, probe_device);
}

int architecture_of(int ordinal) {
  const nb::gil_scoped_release others_may_run;
  return on_device(ordinal, architecture);
}

// Compiles a fused kernel into the cache, so that it is ready when XLA first runs it.
void compile_ahead(const std::string& source, int architecture) {
  const nb::gil_scoped_release others_may_run;
  compile(source, architecture);
}

}  // namespace
}  // namespace jaxops

NB_MODULE(_cuda, module) {
  using namespace jaxops;
  define_shared_functions(module);
  module.def("handlers", [] {
    return handlers({{"instantiate", entry_points<bind_instantiate>()},
                     {"initialize", entry_points<bind_initialize>()}});
  });
  module.def("state_type", state_type);
  module.def("workspace", workspace);
  module.def("probe_gpu", probe_gpu);
  module.def("describe_gpu", describe_gpu);
  module.def("architecture", architecture_of);
  module.def("set_library_files", set_library_files);
  module.def("set_cache_folder", set_cache_folder);
  module.def("check_compiler", check_compiler);
  module.def("compile_ahead", compile_ahead);
  module.def("cufft_version", cufft_version);
  module.def("cudnn_version", cudnn_version);
  module.def("nvrtc_version", nvrtc_version);
  module.attr("RUNTIME_VERSION") = CUDART_VERSION;
}
