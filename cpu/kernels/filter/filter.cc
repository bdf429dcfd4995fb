// Runs the passes of common/filter/filter.h, with a partition in each lane of a vector.
#include <algorithm>
#include <vector>

#include "common/base/coverage.h"
#include "common/filter/first_pass.h"
#include "common/filter/join.h"
#include "common/filter/last_pass.h"
#include "cpu/kernels/filter/vector_lanes.h"
#include "cpu/kernels/kernels.h"
#include "cpu/runtime/memory.h"

namespace jaxops::JAXOPS_ISA {
namespace {

using namespace filtering;
using namespace cpu_tuning;

template <class S>
constexpr int kTileSize = kFilterTileBytes / sizeof(typename VectorLanes<S>::Element);

template <class S>
void run_first_pass(const Job<S>& job, const Threads& threads, int workers) {
  using Lanes = VectorLanes<S>;
  threads.for_ranges(
      workers, count_lane_batches(job, Lanes::kCount), [&](int, int64_t begin, int64_t end) {
        typename Lanes::Element tile[kTileSize<S>];
        std::vector<typename Lanes::WideElement> wide(kTileSize<S> +
                                                      FirstPass<Lanes>::local_rows(job));
        for (int64_t index = begin; index < end; ++index) {
          const LaneBatch<Lanes> batch(job, index, kTileSize<S>, {tile});
          FirstPass<Lanes>(batch, {wide.data()}, {wide.data() + kTileSize<S>}).run();
        }
      });
}

template <class S>
void run_last_pass(const Job<S>& job, const Threads& threads, int workers) {
  using Lanes = VectorLanes<S>;
  using Element = typename Lanes::Element;
  const RowCounts rows = count_rows(job, kTileSize<S>);
  threads.for_ranges(
      workers, count_lane_batches(job, Lanes::kCount), [&](int, int64_t begin, int64_t end) {
        const Scratch scratch((kTileSize<S> + rows.local + rows.checkpoints) * sizeof(Element));
        const typename Lanes::Rows tile{scratch.data<Element>()}, local = tile + kTileSize<S>;
        for (int64_t index = begin; index < end; ++index) {
          const LaneBatch<Lanes> batch(job, index, kTileSize<S>, tile);
          if (!batch.is_needed()) continue;
          const LastPass<Lanes> pass(batch, local);
          if (job.is_gradient()) {
            pass.differentiate((local + rows.local).data, 1);
          } else {
            pass.filter();
          }
        }
      });
}

template <class S>
void add_partial_sums(const Job<S>& job) {
  for (int64_t line = 0; line < job.lines; ++line) {
    const S* partial = job.partial_sums(line);
    for (int i = 0; i < job.coefficient_count(); ++i) {
      S sum{};
      for (int64_t j = 0; j <= job.partitions.count; ++j) sum = sum + *partial++;
      job.start(job.coefficient_cotangents, line)[i * job.inner] = sum;
    }
  }
}

template <class S>
void run_filter(const Filter& problem, const Threads& threads) {
  const int64_t copies = 2 + problem.coefficient_count() / kFilterArithmeticPerCopy;
  const int workers = threads.workers_for(problem.lines * problem.output.length * sizeof(S) *
                                          copies * (problem.is_gradient() ? 4 : 1));
  const FilterCosts costs{VectorLanes<S>::kCount, workers,           kFilterStepTime,
                          kFilterArithmeticTime,  workers,           INT64_MAX,
                          kFilterJoinTime,        kFilterCuttingTime};
  Job<S> job{problem, choose_partitions(problem, costs)};
  cover(job.partitions.count ? "filter: partitions" : "filter: whole lines");
  if (job.partitions.count == 0) return run_last_pass(job, threads, workers);

  const Scratch work(job.work_bytes());
  job.place_work(work.data());
  run_first_pass(job, threads, workers);
  threads.for_ranges(workers, job.lines, [&](int, int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line)
      Join<Alone<false>, S>(job, line, job.powers(line)).run();
  });
  run_last_pass(job, threads, workers);
  if (job.is_gradient()) add_partial_sums(job);
  if (std::count(job.is_unstable, job.is_unstable + job.lines, true) > 0) {
    cover("filter: unstable lines");
    run_last_pass(job.for_unstable_lines(), threads, workers);
  }
}

}  // namespace

void filter(const Filter& problem, const Threads& threads) {
  if (problem.double_precision)
    return (problem.is_complex ? run_filter<Complex<double>> : run_filter<double>)(problem,
                                                                                   threads);
  (problem.is_complex ? run_filter<Complex<float>> : run_filter<float>)(problem, threads);
}

}  // namespace jaxops::JAXOPS_ISA
