#include <nanobind/stl/optional.h>

#include "common/base/disk_cache.h"
#include "common/fourier/plan.h"
#include "common/fusion/gpu_core.h"
#include "common/fusion/gpu_source.h"
#include "cpu/runtime/backend.h"
#include "cpu/runtime/constant_pages.h"
#include "cpu/runtime/dispatch.h"
#include "cpu/runtime/memory.h"
#include "cpu/runtime/vector_library.h"
#include "cuda/tuning.h"
#include "ffi/checks.h"
#include "ffi/python.h"
#include "ffi/staging.h"

namespace jaxops {
namespace {

std::string describe_transpose(const Shape& shape, const Shape& axes, int64_t element_size) {
  require(axes.size() == shape.size() && product(shape) > 0, "needs a non-empty array's axes");
  require_distinct_axes(axes, shape.size());
  return active_kernels()
      .plan_transpose({nullptr, nullptr, shape, axes, element_size, false})
      .describe();
}

// Planning needs no device, so the CUDA plans can be inspected and tested without one.
std::string describe_fft(const Shape& in_shape, const Shape& out_shape, const Shape& axes,
                         const Shape& lengths, int kind, bool real_input, bool real_output,
                         bool double_precision, bool inverse, double scale, double interior_weight,
                         const Device& device) {
  const Fft fft{nullptr, nullptr,       in_shape,       out_shape,   axes,
                lengths, FftKind(kind), real_input,     real_output, double_precision,
                inverse, scale,         interior_weight};
  return plan_fft(fft, device).describe();
}

// Returns each instruction's name, and the types of its inputs and outputs, by opcode.
std::vector<std::tuple<std::string, std::string, std::string>> instructions() {
  std::vector<std::tuple<std::string, std::string, std::string>> table;
  for (const Signature& x : kSignatures) table.emplace_back(x.name, x.input_types, x.output_types);
  return table;
}

bool has_vector_function(const std::string& name, int arguments) {
  return vector_function(name.c_str(), arguments, sizeof(float), 16) != nullptr;
}

// Returns a fused call's CUDA source and the number of lines in its tile, or None if the kernel
// does not suit that GPU.
std::optional<std::tuple<std::string, int>> gpu_source(const PythonCall::Arrays& operands,
                                                       const PythonCall::Arrays& results,
                                                       const nb::dict& attributes,
                                                       const Device& gpu) {
  const PythonCall described(name_of(kFused), operands, results, attributes);
  const auto kernel =
      write_gpu_kernel(*std::get<Fused>(kFused.read(described.call)).program, gpu.shared_bytes);
  return kernel ? std::optional(std::tuple(kernel->source, kernel->block.tiles[0].lines))
                : std::nullopt;
}

// XLA's CPU backend never slices a call's buffers, so the tests of staging place them by hand.
void call_at(const std::string& target, const PythonCall::Arrays& operands,
             const PythonCall::Arrays& results, const nb::dict& attributes) {
  const PythonCall described(target, operands, results, attributes);
  CpuBackend backend{Threads()};
  Call call = described.call;
  execute(backend, described.target, call, {nullptr, {}, ffi::U8});
}

}  // namespace
}  // namespace jaxops

NB_MODULE(_cpu, module) {
  using namespace jaxops;
  map_constant_pages();
  define_shared_functions(module);
  module.def("handlers", [] { return handlers({}); });
  module.def("call_at", call_at);
  module.def("instruction_sets", instruction_sets);
  module.def("active_instruction_set", active_instruction_set);
  module.def("select_instruction_set", select_instruction_set);
  module.def("huge_pages_enabled", huge_pages_enabled);
  module.def("describe_transpose", describe_transpose);
  module.def("describe_fft", describe_fft);
  module.def("instructions", instructions);
  module.def("has_vector_function", has_vector_function);
  module.def("gpu_source", gpu_source);
  module.def("has_radices", has_radices);
  module.def("core_cost", [](int64_t length) {
    require(0 < length && length <= kMaxGpuCoreLength, "no core has ", length, " points");
    return gpu_core_of(length, FftKind::kComplex).cost;
  });
  nb::class_<Device>(module, "Device")
      .def(nb::init<>())
      .def(nb::init<bool, int64_t, int64_t, int64_t>())
      .def_ro("is_cuda", &Device::is_cuda)
      .def_ro("shared_bytes", &Device::shared_bytes)
      .def("holds_fused_line", &Device::holds_fused_line);
  // The CUDA module's cache of kernels, for the tests of machines that have no GPU.
  nb::class_<DiskCache>(module, "DiskCache")
      .def(nb::init<std::string, int64_t>())
      .def("find", &DiskCache::find)
      .def("keep", &DiskCache::keep, nb::call_guard<nb::gil_scoped_release>());
  module.attr("PROGRAM_VERSION") = kProgramVersion;
  module.attr("MAX_BATCH_RANK") = kMaxBatchRank;
  module.attr("MAX_BUFFERS") = kMaxBuffers;
  module.attr("MAX_FRAME_BUFFER_SIZE") = kMaxFrameBufferSize;
  module.attr("MAX_PROGRAM_WORDS") = kMaxWords;
  module.attr("MIN_FRAME_LENGTH") = kMinFrameLength;
  module.attr("GPU_FRAME_BYTES") = kMaxGpuFrameBytes;
  module.attr("GPU_SINGLE_BLOCK_LENGTH") = cuda_tuning::kMaxSingleBlockLength;
}
