// A plan is all that one call does on one GPU, worked out once. Running it only enqueues work. It
// takes no decisions and allocates no memory, so XLA can record it into a CUDA graph.
//
// A plan owns the tables and cuFFT plans that its steps use, and the executable owns the plan. XLA
// keeps an executable until the GPU has finished its last run, so nothing is freed while in use.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "common/base/sizes.h"
#include "cuda/device/buffers.cuh"
#include "cuda/runtime/runtime.h"

namespace jaxops {

struct Grid {
  int64_t blocks;
  int threads;
  int64_t shared_bytes = 0;
  bool launches_early = false;  // See cuda/device/early_launch.cuh.
};

// Loads the kernel, and allows it that much dynamic shared memory. Throws if a block may not have
// so much. Loading is done now because at the first launch it could wait for the device.
cudaFuncAttributes prepare_kernel(const void* kernel, int64_t shared_bytes);

class Plan {
 public:
  using Step = std::function<void(const Buffers&, cudaStream_t)>;

  void add(Step step, int launches = 1) {
    steps_.push_back(std::move(step));
    launches_ += launches;
  }

  template <class Params>
  void launch(void (*kernel)(Params, Buffers), const Grid& grid, const Params& params) {
    add_launch(reinterpret_cast<const void*>(kernel), grid, std::make_shared<Params>(params));
  }

  // A fused kernel or a filter has more arrays than Buffers has roles. So it is its plan's only
  // step, and gets the pointers of all operands and results, and that of the workspace.
  using OnlyStep = std::function<void(const std::vector<char*>&, char*, cudaStream_t)>;
  void set_only_step(OnlyStep step) { only_step_ = std::move(step); }
  const OnlyStep& only_step() const { return only_step_; }

  // Keeps a table for as long as the plan lives.
  template <class Resource>
  const Resource& keep(std::shared_ptr<const Resource> resource) {
    kept_.push_back(resource);
    return *resource;
  }

  // Reserves a part of the workspace, aligned to kWorkAlignment.
  Address reserve(int64_t bytes);

  // Calls `add_steps`, and then frees the workspace that it reserved for the steps that are added
  // later.
  void borrow_workspace(const std::function<void()>& add_steps);

  int64_t work_bytes() const { return work_bytes_; }
  int launches() const { return launches_; }

  void run(const Buffers& buffers, cudaStream_t stream) const {
    for (const Step& step : steps_) step(buffers, stream);
  }

 private:
  void add_launch(const void* kernel, const Grid& grid, std::shared_ptr<void> params);

  std::vector<Step> steps_;
  OnlyStep only_step_;
  std::vector<std::shared_ptr<const void>> kept_;
  int64_t reserved_bytes_ = 0, work_bytes_ = 0;
  int launches_ = 0;
};

}  // namespace jaxops
