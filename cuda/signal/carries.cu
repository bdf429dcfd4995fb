#include "cuda/signal/carries.h"
#include "cuda/tuning.h"

namespace jaxops {
namespace {

template <class T>
__global__ void carries_kernel(const Framing framing, int tile_lines, const char* carries,
                               char* output) {
  framing.add_carries(blockIdx.x, tile_lines, reinterpret_cast<const T*>(carries),
                      reinterpret_cast<T*>(output), threadIdx.x, blockDim.x);
}

}  // namespace

Plan::Step carry_adder(const Framing& framing, int tile_lines, bool double_precision) {
  const auto kernel = double_precision ? carries_kernel<double> : carries_kernel<float>;
  prepare_kernel(reinterpret_cast<const void*>(kernel), 0);
  const unsigned tiles = ceil_div(framing.lines(), tile_lines);
  return [=](const Buffers& buffers, cudaStream_t stream) {
    if (framing.carry_size() == 0 || tiles == 1) return;
    kernel<<<tiles, cuda_tuning::kMoveThreads, 0, stream>>>(
        framing, tile_lines, buffers[Buffer::kWork], buffers[Buffer::kResult]);
    check(cudaGetLastError(), "adding the frames' carries");
  };
}

}  // namespace jaxops
