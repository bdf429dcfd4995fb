#include "cuda/runtime/replay.h"

#include <algorithm>
#include <atomic>

#include "common/base/coverage.h"

namespace jaxops {
namespace {

// Making a graph allocates device memory. While a run is under way, that can deadlock with a
// collective between GPUs of this process, so a process that uses several makes none.
std::atomic<int> first_device{-1};
std::atomic<bool> has_several_devices{false};

std::shared_ptr<CUgraphExec_st> record(const Plan& plan, const Buffers& buffers) {
  // The plan is recorded on a private stream, because other threads may be adding work to XLA's.
  const auto stream = private_stream();
  cudaGraph_t graph = nullptr;
  check(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeThreadLocal), "starting a graph");
  try {
    plan.run(buffers, stream.get());
  } catch (...) {
    if (cudaStreamEndCapture(stream.get(), &graph) == cudaSuccess) cudaGraphDestroy(graph);
    throw;
  }
  check(cudaStreamEndCapture(stream.get(), &graph), "finishing a graph");
  const std::shared_ptr<CUgraph_st> owner(graph, cudaGraphDestroy);
  cudaGraphExec_t launchable;
  check(cudaGraphInstantiate(&launchable, graph), "cudaGraphInstantiate");
  // CUDA lets a graph that is destroyed finish its launches first.
  return {launchable, [device = current_device()](cudaGraphExec_t done) {
            release_on_device(device, [done] { cudaGraphExecDestroy(done); });
          }};
}

}  // namespace

ReplayedPlan::ReplayedPlan(Plan plan, int64_t bytes)
    : plan_(std::move(plan)),
      is_worth_recording_(plan_.launches() > 1 && bytes <= cuda_tuning::kMaxRecordedBytes) {
  const int device = current_device();
  int first = -1;
  if (!first_device.compare_exchange_strong(first, device) && first != device)
    has_several_devices = true;
}

void ReplayedPlan::run(const Buffers& buffers, cudaStream_t stream) {
  if (!is_worth_recording_ || has_several_devices || is_capturing(stream))
    return plan_.run(buffers, stream);
  std::array<char*, kBufferCount> key;
  std::copy_n(buffers.pointers, kBufferCount, key.begin());
  const auto recording = recordings_.get(key, [] { return std::make_shared<Recording>(); });
  const std::lock_guard lock(recording->mutex);
  if (!recording->graph) {
    if (++recording->runs <= cuda_tuning::kRunsBeforeRecording) return plan_.run(buffers, stream);
    recording->graph = record(plan_, buffers);
  }
  cover("stream: replayed");
  check(cudaGraphLaunch(recording->graph.get(), stream), "cudaGraphLaunch");
}

}  // namespace jaxops
