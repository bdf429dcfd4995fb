#include "common/base/routes.h"
#include "cuda/device/indexing.cuh"
#include "cuda/movement/chunk.cuh"
#include "cuda/runtime/kernels.h"

namespace jaxops {
namespace {

constexpr int kThreads = 256, kMaxRunAxes = 8;
// Shorter runs, read one by one from far apart, waste DRAM bursts; tiles gather their neighbours.
constexpr int64_t kMinRunBytes = 128;

struct RunParams {
  const char* input;
  Chunk* output;
  int chunks;
  Chunk flip;
  LoopNest<int32_t, kMaxRunAxes> loops;
};

// Long, aligned runs need no shared memory: both sides are coalesced as they are.
__global__ void __launch_bounds__(kThreads) run_kernel(const __grid_constant__ RunParams params) {
  const int index = blockIdx.x * kThreads + threadIdx.x;
  if (index >= params.chunks) return;
  const Chunk chunk = *reinterpret_cast<const Chunk*>(params.input + params.loops.at(index).in);
  params.output[index] = {chunk.low ^ params.flip.low, chunk.high ^ params.flip.high};
}

bool has_long_aligned_runs(const Transpose& problem, const TransposePlan& plan) {
  return plan.element_size == kChunkBytes && !plan.axes.empty() && plan.input_order[0] == 0 &&
         plan.axes[0].size * kChunkBytes >= kMinRunBytes && plan.axes.size() <= kMaxRunAxes &&
         problem.bytes() / kChunkBytes < INT32_MAX - kThreads;
}

}  // namespace

void transpose(const Transpose& problem, const Stream& stream) {
  const TransposePlan plan =
      reduce_permutation(problem.shape, problem.permutation, problem.element_size);
  if (plan.kind == TransposeKind::kCopy && !problem.conjugate) {
    take_route("transpose: copy");
    return check(cudaMemcpyAsync(problem.output, problem.input, problem.bytes(),
                                 cudaMemcpyDeviceToDevice, stream.handle),
                 "cudaMemcpyAsync");
  }
  if (!has_long_aligned_runs(problem, plan)) return transpose_tiles(problem, plan, stream);
  take_route("transpose: runs");
  std::vector<Loop> loops;
  for (const TransposeAxis& axis : plan.axes) loops.push_back({axis.size, axis.in_stride, 0});
  const int chunks = static_cast<int>(problem.bytes() / kChunkBytes);
  launch(run_kernel, {ceil_div(chunks, kThreads), kThreads}, stream,
         RunParams{problem.input,
                   reinterpret_cast<Chunk*>(problem.output),
                   chunks,
                   {problem.flip_low(), problem.flip_high()},
                   LoopNest<int32_t, kMaxRunAxes>(loops)});
}

}  // namespace jaxops
