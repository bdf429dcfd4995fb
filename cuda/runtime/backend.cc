#include "cuda/runtime/backend.h"

#include "common/base/coverage.h"
#include "cuda/runtime/planners.h"
#include "ffi/staging.h"

namespace jaxops {
namespace {

CallState::OnDevice& initialised(CallState* state) {
  if (CallState::OnDevice* const found = state->find()) return *found;
  throw std::logic_error("XLA did not initialise the call");
}

int64_t bytes_of(const Call& call) {
  int64_t bytes = 0;
  for (const Array& operand : call.operands) bytes += operand.bytes();
  for (const Array& result : call.results) bytes += result.bytes();
  return bytes;
}

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(const ffi::Context& context)
      : stream_(request<ffi::PlatformStream<cudaStream_t>>(context, diagnostic_)),
        state_(initialised(request<ffi::State<CallState>>(context, diagnostic_))),
        scratch_(request<ffi::ScratchAllocator>(context, diagnostic_)) {}

  ~CudaBackend() {
    for (void* memory : stream_ordered_) cudaFreeAsync(memory, stream_);
  }

  char* allocate(int64_t bytes) override {
    require(!is_capturing(stream_), "a call that is recorded into a CUDA graph needs ", bytes,
            " more bytes of workspace than it has; was it compiled for another GPU or cuFFT?");
    // XLA's allocator hands memory on as soon as the call returns. That is safe only on the default
    // stream, where the next user's work queues up behind this call's.
    if (stream_ != state_.default_stream) {
      cover("stream: memory of its own");
      void* memory;
      check(cudaMallocAsync(&memory, bytes, stream_), "allocating workspace for another stream");
      return static_cast<char*>(stream_ordered_.emplace_back(memory));
    }
    if (const std::optional<void*> memory = scratch_.Allocate(bytes, 16))
      return static_cast<char*>(*memory);
    throw OutOfMemory(concat("out of device memory for ", bytes, " bytes of workspace"));
  }

  void copy(char* to, const char* from, int64_t bytes) override {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream_), "staging a buffer");
  }

  void run(const Target&, const Call& call, CallWorkspace& workspace) override {
    if (is_recording_coverage()) cover(is_capturing(stream_) ? "stream: captured" : "stream: live");
    ReplayedPlan& plan = state_.plan;
    char* const work = workspace.take(plan.work_bytes());
    if (plan.only_step()) return plan.only_step()(call.pointers(), work, stream_);
    plan.run({call.operands.front().data, call.operands.back().data, call.results[0].data, work},
             stream_);
  }

 private:
  ffi::DiagnosticEngine diagnostic_;
  const cudaStream_t stream_;
  CallState::OnDevice& state_;
  ffi::ScratchAllocator scratch_;
  std::vector<void*> stream_ordered_;
};

}  // namespace

Plan make_plan(const Problem& problem) {
  Plan plan;
  std::visit([&](const auto& specific) { add_steps(plan, specific); }, problem);
  return plan;
}

// Instantiation only makes an empty state. There may be no GPU at this stage, since XLA can compile
// for one that is elsewhere.
Handler bind_instantiate(const Target&) {
  return ffi::Ffi::BindInstantiate().To(
      []() -> ffi::ErrorOr<std::unique_ptr<CallState>> { return std::make_unique<CallState>(); });
}

Handler bind_initialize(const Target& target) {
  return bind_any_call<ffi::ExecutionStage::kInitialize>().To([&target](ffi::RemainingArgs operands,
                                                                        ffi::RemainingRets results,
                                                                        ffi::Dictionary attributes,
                                                                        ffi::Context context) {
    return guarded(target, [&] {
      ffi::DiagnosticEngine diagnostic;
      CallState& state = *request<ffi::State<CallState>>(context, diagnostic);
      if (state.find()) return;
      const CallFrame frame(target, operands, results, attributes);
      state.keep(frame.call.has_nothing_to_write() ? Plan() : make_plan(target.read(frame.call)),
                 bytes_of(frame.call),
                 request<ffi::PlatformStream<cudaStream_t>>(context, diagnostic));
    });
  });
}

void execute_in(const ffi::Context& context, const Target& target, Call& call, const Array& spare) {
  CudaBackend backend(context);
  execute(backend, target, call, spare);
}

}  // namespace jaxops
