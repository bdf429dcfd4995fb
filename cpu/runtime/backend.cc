#include "cpu/runtime/backend.h"

#include <cstring>

#include "cpu/runtime/dispatch.h"
#include "ffi/staging.h"

namespace jaxops {
namespace {

struct Solve {
  const Kernels& kernels;
  const Threads& threads;

  void operator()(const BandPart& problem) const { kernels.band_part(problem, threads); }
  void operator()(const Transpose& problem) const { kernels.transpose(problem, threads); }
  void operator()(const WriteDiagonals& problem) const {
    kernels.write_diagonals(problem, threads);
  }
  void operator()(const ReadDiagonals& problem) const { kernels.read_diagonals(problem, threads); }
  void operator()(const Fft& problem) const { kernels.fft(problem, threads); }
  void operator()(const Dct& problem) const { kernels.dct(problem, threads); }
  void operator()(const Convolve& problem) const { kernels.convolve(problem, threads); }
  void operator()(const Stft& problem) const { kernels.stft(problem, threads); }
  void operator()(const Banded& problem) const { kernels.banded_operation(problem, threads); }
  void operator()(const Filter& problem) const { kernels.filter(problem, threads); }
  void operator()(const Fused& problem) const { kernels.fused(problem, threads); }
  void operator()(const CudnnOrderSwitch&) const {
    require(false, "cuDNN needs a CUDA device, got the CPU");
  }
};

}  // namespace

char* CpuBackend::allocate(int64_t bytes) { return allocations_.emplace_back(bytes).data(); }

void CpuBackend::copy(char* to, const char* from, int64_t bytes) { std::memcpy(to, from, bytes); }

void CpuBackend::run(const Target& target, const Call& call, CallWorkspace&) {
  const Problem problem = target.read(call);
  for (const Array& result : call.results) prefer_huge_pages(result.data, result.bytes());
  std::visit(Solve{active_kernels(), threads_}, problem);
}

void execute_in(const ffi::Context& context, const Target& target, Call& call, const Array& spare) {
  ffi::DiagnosticEngine diagnostic;
  ffi::ThreadPool pool = request<ffi::ThreadPool>(context, diagnostic);
  // The devices of a sharded program all make this call at once, and share the pool.
  const int64_t devices =
      call.attributes.has("local_devices") ? call.attributes.integer("local_devices") : 1;
  CpuBackend backend(
      Threads(static_cast<int>(ceil_div(pool.num_threads(), larger(devices, 1))),
              [&pool](std::function<void()> task) { pool.Schedule(std::move(task)); }));
  execute(backend, target, call, spare);
}

}  // namespace jaxops
