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
  LineStatus remedies = LineStatus::kAccurate;
};

template <class S>
Grid join_grid(const Job<S>& job) {
  const int64_t items = job.state_size() * larger(job.state_size(), job.partitions.count / 2);
  const int64_t threads = smaller(smaller(items, kMaxJoinThreads), 2 * kBusyThreads / job.lines);
  const int64_t bytes = job.powers_size() * sizeof(Wide<S>);
  return {job.lines, static_cast<int>(round_up(larger(threads, 1), kWarp)),
          bytes + kReservedSharedBytes <= max_shared_bytes() ? bytes : 0};
}

template <class S>
void add_filter(Plan& plan, const Filter& problem) {
  // The gradient keeps a tile for each section, so its tiles are short. A large state still needs
  // long ones, since each tile has a checkpoint of it.
  const bool is_short = problem.is_gradient() && problem.state_size() <= kWarp / 2;
  const int tile_size = is_short || sizeof(S) == 16 ? kWarp / 2 : kWarp;
  constexpr int64_t kRowBytes = kRowPitch * sizeof(S);
  Job<S> job{problem, {}, nullptr, nullptr};
  const int64_t local_rows = count_rows(job, tile_size).local;
  const int64_t room = max_shared_bytes() - kReservedSharedBytes;
  const int64_t spilled_rows = (tile_size + local_rows) * kRowBytes > room ? local_rows : 0;
  const int64_t shared_bytes = (tile_size + local_rows - spilled_rows) * kRowBytes;
  const int64_t resident =
      multiprocessors() * smaller(kFilterBlocks, max_shared_bytes() / shared_bytes);
  job.partitions = choose_partitions(
      problem, {kWarp, resident, kFilterStepTime, kFilterArithmeticTime,
                kFilterJoinBlocks * multiprocessors(), kFilterJoinTime, kFilterCuttingTime});
  const bool is_cut = job.partitions.count > 0;
  cover(is_cut ? "filter: partitions" : "filter: whole lines");
  if (spilled_rows) cover("filter: states in global memory");

  const auto blocks_of = [&](const Job<S>& own) {
    return smaller(count_lane_batches(own, kWarp), kFilterWaves * resident);
  };
  const auto checkpoints_of = [&](const Job<S>& own) {
    return blocks_of(own) * count_rows(own, tile_size).checkpoints * checkpoint_pitch(own);
  };
  const Job<S> whole = job.remedy(LineStatus::kUnstable);
  const Address work = plan.reserve(job.work_bytes());
  const Address spilled = plan.reserve(blocks_of(job) * spilled_rows * kRowBytes);
  const Address checkpoints =
      plan.reserve(larger(checkpoints_of(job), checkpoints_of(whole)) * sizeof(S));

  const Grid pass{blocks_of(job), kWarp, shared_bytes}, join = join_grid(job);
  const auto first = pass_kernel<S, Pass::kFirst>;
  const auto last =
      job.is_gradient() ? pass_kernel<S, Pass::kGradient> : pass_kernel<S, Pass::kFilter>;
  std::vector<Launch<S>> launches{{last, pass}};
  if (is_cut) {
    // Only the GPU learns which lines need a remedy, so those kernels are always launched.
    launches = {{first, pass},
                {join_kernel<S>, join},
                {first, pass, LineStatus::kInexact},
                {join_kernel<S>, join, LineStatus::kInexact},
                {last, pass}};
    if (job.is_gradient())
      launches.push_back({sum_kernel<S>, {job.lines * job.coefficient_count(), kWarp}});
    launches.push_back({last, {blocks_of(whole), kWarp, shared_bytes}, LineStatus::kUnstable});
  }
  for (const Launch<S>& launch : launches)
    prepare_kernel(reinterpret_cast<const void*>(launch.kernel), launch.grid.shared_bytes);

  plan.set_only_step([=](const std::vector<char*>& arrays, char* workspace, cudaStream_t stream) {
    Job<S> placed = job;
    placed.place_work(workspace + work.offset);
    const std::vector<FilterArray*> own = placed.arrays();
    for (size_t i = 0; i < own.size(); ++i) own[i]->data = arrays[i];
    for (const auto& [kernel, grid, remedies] : launches) {
      FilterLaunch<S> params{
          placed.remedy(remedies), tile_size,
          spilled_rows ? reinterpret_cast<S*>(workspace + spilled.offset) : nullptr,
          reinterpret_cast<S*>(workspace + checkpoints.offset), join.shared_bytes > 0};
      void* arguments[] = {&params};
      check(cudaLaunchKernel(reinterpret_cast<const void*>(kernel), dim3(grid.blocks),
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
