// Picks the way to transpose: a plain copy, whole runs, or tiles through shared memory.
#include "common/base/coverage.h"
#include "cuda/movement/chunk.cuh"
#include "cuda/movement/transpose_tiles.h"
#include "cuda/runtime/loop_nest.cuh"
#include "cuda/runtime/planners.h"

namespace jaxops {
namespace {

constexpr int kThreads = cuda_tuning::kMoveThreads, kMaxRunAxes = 8;

struct RunParams {
  int chunks;
  Chunk flip;
  LoopNest<int32_t, kMaxRunAxes> loops;
};

// Copies long, aligned runs. They need no shared memory, since both the reads and the writes are
// coalesced as they are.
__global__ void __launch_bounds__(kThreads)
    run_kernel(const __grid_constant__ RunParams params, const Buffers buffers) {
  const int index = blockIdx.x * kThreads + threadIdx.x;
  if (index >= params.chunks) return;
  const Chunk chunk =
      *reinterpret_cast<const Chunk*>(buffers[Buffer::kOperand] + params.loops.at(index).in);
  reinterpret_cast<Chunk*>(buffers[Buffer::kResult])[index] = {chunk.low ^ params.flip.low,
                                                               chunk.high ^ params.flip.high};
}

bool has_long_aligned_runs(const Transpose& problem, const TransposePlan& plan) {
  return plan.element_size == kChunkBytes && !plan.axes.empty() && plan.input_order[0] == 0 &&
         plan.axes[0].size * kChunkBytes >= cuda_tuning::kMinRunBytes &&
         plan.axes.size() <= kMaxRunAxes && problem.bytes() / kChunkBytes < INT32_MAX - kThreads;
}

}  // namespace

void add_steps(Plan& plan, const Transpose& problem) {
  const TransposePlan reduced =
      reduce_permutation(problem.shape, problem.permutation, problem.element_size);
  if (reduced.kind == TransposeKind::kCopy && !problem.conjugate) {
    cover("transpose: copy");
    return plan.add([bytes = problem.bytes()](const Buffers& buffers, cudaStream_t stream) {
      check(cudaMemcpyAsync(buffers[Buffer::kResult], buffers[Buffer::kOperand], bytes,
                            cudaMemcpyDeviceToDevice, stream),
            "cudaMemcpyAsync");
    });
  }
  if (!has_long_aligned_runs(problem, reduced)) return add_tiled_transpose(plan, problem, reduced);
  cover("transpose: runs");
  std::vector<Loop> loops;
  for (const TransposeAxis& axis : reduced.axes) loops.push_back({axis.size, axis.in_stride, 0});
  const int chunks = static_cast<int>(problem.bytes() / kChunkBytes);
  plan.launch(
      run_kernel, {ceil_div(chunks, kThreads), kThreads},
      {chunks, {problem.flip_low(), problem.flip_high()}, loop_nest<int32_t, kMaxRunAxes>(loops)});
}

}  // namespace jaxops
