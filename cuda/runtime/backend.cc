#include "ffi/backend.h"

#include "common/base/routes.h"
#include "cuda/runtime/kernels.h"

namespace jaxops {
namespace {

bool is_capturing(cudaStream_t stream) {
  cudaStreamCaptureStatus status;
  check(cudaStreamIsCapturing(stream, &status), "cudaStreamIsCapturing");
  return status != cudaStreamCaptureStatusNone;
}

template <class Problem, class... Buffers>
void enqueue(const ffi::Context& context, void (*kernel)(const Problem&, const Stream&),
             const Problem& problem, Buffers... buffers) {
  (require_aligned(buffers), ...);
  ffi::DiagnosticEngine diagnostic;
  ffi::ScratchAllocator scratch = request<ffi::ScratchAllocator>(context, diagnostic);
  const auto allocate = [&scratch](int64_t bytes) -> void* {
    if (bytes == 0) return nullptr;
    if (const std::optional<void*> memory = scratch.Allocate(bytes, 16)) return *memory;
    throw OutOfMemory(concat("out of device memory for ", bytes, " bytes of work space"));
  };
  const cudaStream_t stream = request<ffi::PlatformStream<cudaStream_t>>(context, diagnostic);
  if (recording_routes()) take_route(is_capturing(stream) ? "stream: captured" : "stream: live");
  kernel(problem, {stream, allocate});
}

}  // namespace

void execute(const ffi::Context& context, const BandPart& problem) {
  enqueue(context, band_part, problem, problem.input, problem.output);
}

void execute(const ffi::Context& context, const Transpose& problem) {
  enqueue(context, transpose, problem, problem.input, problem.output);
}

void execute(const ffi::Context& context, const CudnnOrderSwitch& problem) {
  enqueue(context, cudnn_order_switch, problem, problem.input, problem.output);
}

void execute(const ffi::Context& context, const WriteDiagonals& problem) {
  enqueue(context, write_diagonals, problem, problem.packed, problem.background, problem.output);
}

void execute(const ffi::Context& context, const ReadDiagonals& problem) {
  enqueue(context, read_diagonals, problem, problem.input, problem.packed);
}

void execute(const ffi::Context& context, const Fft& problem) {
  enqueue(context, fft, problem, problem.input, problem.output);
}

void execute(const ffi::Context& context, const Dct& problem) {
  enqueue(context, dct, problem, problem.layout.input, problem.layout.output);
}

void execute(const ffi::Context& context, const Convolve& problem) {
  enqueue(context, convolve, problem, problem.a.data, problem.b.data, problem.output);
}

}  // namespace jaxops
