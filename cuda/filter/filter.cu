// Plans the kernels of a recursive filter.
#include "common/base/coverage.h"
#include "cuda/filter/kernels.cuh"
#include "cuda/runtime/planners.h"

namespace jaxops {
namespace {

using namespace filtering;
using namespace cuda_tuning;

template <class S>
struct Launch {
  void (*kernel)(FilterLaunch<S>);
  Grid grid;
  int tile_size = 0;
  bool spills = false, takes_only_unstable = false;
  JoinStage stage = JoinStage::kWhole;
};

// The memory of one block of a pass.
struct BlockMemory {
  int64_t shared_bytes, spilled_bytes;

  int64_t resident_blocks() const {
    return multiprocessors() * smaller(kFilterBlocks, max_shared_bytes() / shared_bytes);
  }
};

bool fits_shared_memory(int64_t bytes) {
  return bytes + kReservedSharedBytes <= max_shared_bytes();
}

// The arguments are for one lane.
BlockMemory block_memory(int64_t tile_bytes, int64_t local_bytes) {
  const int64_t all = (tile_bytes + local_bytes) * kRowPitch;
  const int64_t spilled = fits_shared_memory(all) ? 0 : local_bytes * kRowPitch;
  if (spilled) cover("filter: states in global memory");
  return {all - spilled, spilled};
}

// Returns how many of the join's levels a block takes on a chunk of a line.
int chunk_levels(const Filter& filter) {
  return larger(ceil_log2(kJoinChunkElements / filter.state_size()), 2);
}

template <class S>
void add_join(std::vector<Launch<S>>& launches, const Job<S>& job) {
  const int64_t size = job.state_size(), count = job.partitions.count;
  const int64_t powers_bytes = job.powers_size() * sizeof(Wide<S>);
  const auto add = [&](JoinStage stage, int64_t blocks, int64_t items) {
    const int64_t threads = smaller(smaller(items, kMaxJoinThreads), 2 * kBusyThreads / blocks);
    const bool raises = stage == JoinStage::kWhole || stage == JoinStage::kPowers;
    const Grid grid{blocks, static_cast<int>(round_up(larger(threads, 1), kWarp)),
                    raises && fits_shared_memory(powers_bytes) ? powers_bytes : 0};
    launches.push_back({join_kernel<S>, grid, 0, false, false, stage});
  };
  const int64_t chunk = int64_t{1} << chunk_levels(job), chunks = ceil_div(count, chunk);
  if (chunks <= kMaxChunksInOneJoin || job.lines >= multiprocessors())
    return add(JoinStage::kWhole, job.lines, size * larger(size, count / 2));
  cover("filter: a join in chunks");
  add(JoinStage::kPowers, job.lines, size * size);
  add(JoinStage::kUpInChunks, job.lines * chunks, size * chunk / 2);
  add(JoinStage::kAcrossChunks, job.lines, size * chunks / 2);
  add(JoinStage::kDownInChunks, job.lines * chunks, size * chunk / 2);
}

template <class S>
void add_filter(Plan& plan, const Filter& problem) {
  // The gradient keeps a tile for each section, so its tiles are short. A large state still needs
  // long ones, since each tile has a checkpoint of it.
  const bool is_short = problem.is_gradient() && problem.state_size() <= kWarp / 2;
  const int tile_size = is_short || sizeof(S) == 16 ? kWarp / 2 : kWarp;
  Job<S> job{problem};
  const BlockMemory last_memory =
      block_memory(tile_size * sizeof(S), count_rows(job, tile_size).local * sizeof(S));
  job.partitions = choose_partitions(
      problem,
      {kWarp, smaller(last_memory.resident_blocks(), kFilterFullSpeedBlocks * multiprocessors()),
       kFilterStepTime, kFilterArithmeticTime, kFilterJoinBlocks * multiprocessors(),
       int64_t{1} << chunk_levels(job), kFilterJoinTime, kFilterCuttingTime});
  const bool is_cut = job.partitions.count > 0;
  cover(is_cut ? "filter: partitions" : "filter: whole lines");

  std::vector<Launch<S>> launches;
  int64_t spilled_bytes = 0, checkpoint_bytes = 0;
  const auto add_pass = [&](auto kernel, const Job<S>& own, int samples,
                            const BlockMemory& memory) {
    const int64_t blocks =
        smaller(count_lane_batches(own, kWarp), kFilterWaves * memory.resident_blocks());
    launches.push_back({kernel,
                        {blocks, kWarp, memory.shared_bytes},
                        samples,
                        memory.spilled_bytes > 0,
                        own.takes_only_unstable});
    spilled_bytes = larger(spilled_bytes, blocks * memory.spilled_bytes);
    return blocks;
  };
  const auto add_last_pass = [&](const Job<S>& own) {
    const auto kernel = own.is_gradient() ? last_pass_kernel<S, true> : last_pass_kernel<S, false>;
    const int64_t rows =
        add_pass(kernel, own, tile_size, last_memory) * count_rows(own, tile_size).checkpoints;
    checkpoint_bytes = larger(checkpoint_bytes, rows * checkpoint_pitch(own) * sizeof(S));
  };
  if (is_cut) {
    const int samples = sizeof(S) == 4 ? kWarp : kWarp / 2;  // Wide tiles take more memory.
    add_pass(first_pass_kernel<S>, job, samples,
             block_memory(samples * (sizeof(S) + sizeof(Wide<S>)),
                          FirstPass<WarpLanes<S>>::local_rows(job) * sizeof(Wide<S>)));
    add_join(launches, job);
  }
  add_last_pass(job);
  if (is_cut && job.is_gradient()) {
    // The sum halves its threads in each round.
    const int threads =
        smaller(kWarp << ceil_log2(ceil_div(job.partitions.count, 8 * kWarp)), kMaxJoinThreads);
    launches.push_back({sum_kernel<S>, {job.lines * job.coefficient_count(), threads}});
  }
  // Only the GPU learns which lines are unstable, so their pass is always launched.
  if (is_cut) add_last_pass(job.for_unstable_lines());
  for (const Launch<S>& launch : launches)
    prepare_kernel(reinterpret_cast<const void*>(launch.kernel), launch.grid.shared_bytes);

  const Address work = plan.reserve(job.work_bytes()), spilled = plan.reserve(spilled_bytes);
  const Address checkpoints = plan.reserve(checkpoint_bytes);
  const int levels = chunk_levels(job);
  plan.set_only_step([=](const std::vector<char*>& arrays, char* workspace, cudaStream_t stream) {
    Job<S> placed = job;
    placed.place_work(workspace + work.offset);
    const std::vector<FilterArray*> own = placed.arrays();
    for (size_t i = 0; i < own.size(); ++i) own[i]->data = arrays[i];
    for (const Launch<S>& launch : launches) {
      const Grid& grid = launch.grid;
      FilterLaunch<S> params{launch.takes_only_unstable ? placed.for_unstable_lines() : placed,
                             launch.tile_size,
                             launch.spills ? workspace + spilled.offset : nullptr,
                             reinterpret_cast<S*>(workspace + checkpoints.offset),
                             launch.stage,
                             levels,
                             grid.shared_bytes > 0};
      void* arguments[] = {&params};
      check(cudaLaunchKernel(reinterpret_cast<const void*>(launch.kernel), dim3(grid.blocks),
                             dim3(grid.threads), arguments, grid.shared_bytes, stream),
            "a kernel launch");
    }
  });
}

}  // namespace

void add_steps(Plan& plan, const Filter& problem) {
  if (problem.double_precision)
    return (problem.is_complex ? add_filter<Complex<double>> : add_filter<double>)(plan, problem);
  (problem.is_complex ? add_filter<Complex<float>> : add_filter<float>)(plan, problem);
}

}  // namespace jaxops
