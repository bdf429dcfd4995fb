// Runs the passes of common/filter/filter.h, with a partition in each lane of a vector.
#include <algorithm>
#include <array>

#include "common/base/coverage.h"
#include "common/filter/join.h"
#include "common/filter/lane_batch.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/lines/move_lines.h"
#include "cpu/kernels/simd/simd.h"
#include "cpu/runtime/memory.h"

namespace jaxops::JAXOPS_ISA {
namespace {

using namespace filtering;
using namespace cpu_tuning;

template <class S>
struct VectorLanes {
  using Scalar = S;
  using Real = banded::RealOf<S>;
  static constexpr int kCount = kLanes<Real>, kWidth = sizeof(S) / sizeof(Real);
  using Element = std::conditional_t<kWidth == 1, Vector<Real>, Complex<Vector<Real>>>;
  using Rows = filtering::Rows<Element, 1>;
  template <class T>
  using Each = std::array<T, kCount>;

  template <class Body>
  JAXOPS_INLINE static void each(Body&& body) {
    for (int lane = 0; lane < kCount; ++lane) body(lane);
  }

  static int64_t largest(const Each<int64_t>& values) {
    return *std::max_element(values.begin(), values.end());
  }

  JAXOPS_INLINE static S get(const Element& element, int lane) {
    const Real* const parts = reinterpret_cast<const Real*>(&element) + lane;
    if constexpr (kWidth == 1)
      return parts[0];
    else
      return {parts[0], parts[kCount]};
  }

  JAXOPS_INLINE static void set(Element& element, int lane, const S& value) {
    Real* const parts = reinterpret_cast<Real*>(&element) + lane;
    parts[0] = banded::real(value);
    if constexpr (kWidth == 2) parts[kCount] = value.im;
  }

  template <bool Read>
  [[gnu::noinline]] static void move(const Each<S*>& starts, int64_t stride, int64_t first,
                                     int count, int ahead, Rows tile) {
    LineAddresses<Real, kCount> array;
    array.buffers = 1, array.width = kWidth, array.points = count, array.stride = stride * kWidth;
    array.has_next = false;
    for (int lane = 0; lane < kCount; ++lane)
      array.lines[0][lane] = reinterpret_cast<Real*>(starts[lane] + first * stride);
    Real* const buffer = reinterpret_cast<Real*>(tile.data);
    move_lines<Read>(array, &buffer);
    // Hardware prefetchers lose track of so many streams.
    for (int lane = 0; stride == 1 && ahead != 0 && lane < kCount; ++lane) {
      for (int at = 0; at < count; at += kCacheLine / sizeof(S))
        prefetch(starts[lane] + first + ahead + at);
    }
  }
};

enum class Pass { kFirst, kLast };

template <class S>
void run_pass(const Job<S>& job, Pass pass, const Threads& threads, int workers) {
  using Lanes = VectorLanes<S>;
  using Element = typename Lanes::Element;
  const int tile_size = kFilterTileBytes / sizeof(Element);
  const RowCounts rows = count_rows(job, tile_size);
  const int64_t batches = count_lane_batches(job, Lanes::kCount);
  threads.for_ranges(smaller(workers, batches), batches, [&](int, int64_t begin, int64_t end) {
    const int64_t checkpoints = pass == Pass::kLast ? rows.checkpoints : 0;
    const Scratch scratch((tile_size + rows.local + checkpoints) * sizeof(Element));
    const typename Lanes::Rows tile{scratch.data<Element>()}, local = tile + tile_size;
    for (int64_t index = begin; index < end; ++index) {
      const LaneBatch<Lanes> batch(job, index, tile_size, tile, local);
      if (!batch.is_needed()) continue;
      if (pass == Pass::kFirst) {
        batch.find_ends();
      } else if (job.is_gradient()) {
        batch.differentiate((local + rows.local).data, 1);
      } else {
        batch.filter();
      }
    }
  });
}

template <class S>
void find_states(const Job<S>& job, const Threads& threads, int workers) {
  run_pass(job, Pass::kFirst, threads, workers);
  threads.for_ranges(smaller(workers, job.lines), job.lines, [&](int, int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line)
      Join<Alone<false>, S>(job, line, job.powers(line)).run();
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
  const FilterCosts costs{VectorLanes<S>::kCount, workers, kFilterStepTime,
                          kFilterArithmeticTime,  workers, kFilterJoinTime,
                          kFilterCuttingTime};
  Job<S> job{problem, choose_partitions(problem, costs), nullptr, nullptr};
  cover(job.partitions.count ? "filter: partitions" : "filter: whole lines");
  if (job.partitions.count == 0) return run_pass(job, Pass::kLast, threads, workers);

  const Scratch work(job.work_bytes());
  job.place_work(work.data());
  const auto any_line_is = [&](LineStatus status) {
    return std::count(job.statuses, job.statuses + job.lines, status) > 0;
  };
  find_states(job, threads, workers);
  if (any_line_is(LineStatus::kInexact)) {
    cover("filter: inexact states");
    find_states(job.remedy(LineStatus::kInexact), threads, workers);
  }
  run_pass(job, Pass::kLast, threads, workers);
  if (job.is_gradient()) add_partial_sums(job);
  if (any_line_is(LineStatus::kUnstable)) {
    cover("filter: unstable lines");
    run_pass(job.remedy(LineStatus::kUnstable), Pass::kLast, threads, workers);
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
