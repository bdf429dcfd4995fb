#include "cuda/runtime/plan.h"

namespace jaxops {

Address Plan::reserve(int64_t bytes) {
  const Address start{Buffer::kWork, reserved_bytes_};
  reserved_bytes_ += round_up(bytes, kWorkAlignment);
  work_bytes_ = larger(work_bytes_, reserved_bytes_);
  return start;
}

void Plan::borrow_workspace(const std::function<void()>& add_steps) {
  const int64_t before = reserved_bytes_;
  add_steps();
  reserved_bytes_ = before;
}

cudaFuncAttributes prepare_kernel(const void* kernel, int64_t shared_bytes) {
  cudaFuncAttributes attributes;
  check(cudaFuncGetAttributes(&attributes, kernel), "loading a kernel");
  const int64_t total = shared_bytes + attributes.sharedSizeBytes;
  if (total > kDefaultSharedBytes) {
    require(total <= max_shared_bytes(), "a kernel needs ", total,
            " bytes of shared memory, but a block may have ", max_shared_bytes());
    // The limit is always raised to the same value, so that plans which share a kernel cannot lower
    // it for each other.
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               max_shared_bytes() - static_cast<int>(attributes.sharedSizeBytes)),
          "raising the shared-memory limit");
  }
  return attributes;
}

void Plan::add_launch(const void* kernel, const Grid& grid, std::shared_ptr<void> params) {
  require(grid.blocks <= INT32_MAX, "the array must fit a CUDA grid, got ", grid.blocks, " blocks");
  const cudaFuncAttributes attributes = prepare_kernel(kernel, grid.shared_bytes);
  // A kernel that was compiled for a GPU before Hopper does not wait for its predecessor, even when
  // it runs on a newer GPU, so it must not launch early.
  const bool early = grid.launches_early && attributes.ptxVersion >= 90;
  add([kernel, grid, early, params = std::move(params)](const Buffers& buffers,
                                                        cudaStream_t stream) {
    cudaLaunchAttribute overlap{};
    overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    overlap.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t config{dim3(static_cast<unsigned>(grid.blocks)),
                                    dim3(grid.threads),
                                    static_cast<size_t>(grid.shared_bytes),
                                    stream,
                                    &overlap,
                                    early ? 1u : 0u};
    void* arguments[] = {params.get(), const_cast<Buffers*>(&buffers)};
    check(cudaLaunchKernelExC(&config, kernel, arguments), "a kernel launch");
  });
}

}  // namespace jaxops
