#include "ffi/backend.h"

#include "common/base/errors.h"
#include "cpu/runtime/dispatch.h"
#include "cpu/runtime/memory.h"

namespace jaxops {
namespace {

template <class Problem>
void launch(const ffi::Context& context, void (*kernel)(const Problem&, const Threads&),
            const Problem& problem, void* output, int64_t output_bytes) {
  ffi::DiagnosticEngine diagnostic;
  ffi::ThreadPool pool = request<ffi::ThreadPool>(context, diagnostic);
  prefer_huge_pages(output, output_bytes);
  kernel(problem, Threads(static_cast<int>(pool.num_threads()),
                          [&pool](std::function<void()> task) { pool.Schedule(std::move(task)); }));
}

}  // namespace

void execute(const ffi::Context& context, const BandPart& problem) {
  launch(context, active_kernels().band_part, problem, problem.output, problem.bytes());
}

void execute(const ffi::Context& context, const Transpose& problem) {
  launch(context, active_kernels().transpose, problem, problem.output, problem.bytes());
}

void execute(const ffi::Context&, const CudnnOrderSwitch&) {
  require(false, "cuDNN needs a CUDA device, got the CPU");
}

void execute(const ffi::Context& context, const WriteDiagonals& problem) {
  launch(context, active_kernels().write_diagonals, problem, problem.output,
         problem.layout.full_bytes());
}

void execute(const ffi::Context& context, const ReadDiagonals& problem) {
  launch(context, active_kernels().read_diagonals, problem, problem.packed,
         problem.layout.packed_bytes());
}

void execute(const ffi::Context& context, const Fft& problem) {
  launch(context, active_kernels().fft, problem, problem.output, problem.output_bytes());
}

void execute(const ffi::Context& context, const Dct& problem) {
  launch(context, active_kernels().dct, problem, problem.layout.output,
         problem.layout.output_bytes());
}

void execute(const ffi::Context& context, const Convolve& problem) {
  launch(context, active_kernels().convolve, problem, problem.output, problem.output_bytes());
}

}  // namespace jaxops
