#include "common/signal/convolve.h"

#include <cmath>
#include <limits>

namespace jaxops {
namespace {

// Loading, multiplying and storing a block cost about as much as this many radix-2 stages.
constexpr double kOverheadStages = 4;
// If a line has this many blocks, consecutive tasks should take blocks of the same line.
constexpr int64_t kManyBlocks = 64;
// The most terms that one task sums. It adds them in the working precision, where the error grows
// with their number.
constexpr int64_t kMaxTermsPerPart = 16;

struct Counts {
  int64_t lines, filters, summed;
};

// Fits the block and segment lengths to a transform size. It prefers a single filter segment, and
// after that a single output block.
Blocking fit(Blocking blocking, int size) {
  const int64_t n = blocking.signal.length, m = blocking.filter.length, p = blocking.out_length;
  const int64_t offset = blocking.offset;
  blocking.size = size;
  // One transform takes the whole line if nothing wraps around onto the wanted entries.
  if (!blocking.period && offset >= 0 &&
      size >= larger(larger(n, offset + p), n + m - 1 - offset)) {
    blocking.block_length = static_cast<int>(p);
    blocking.segment_length = static_cast<int>(m);
    blocking.lead = static_cast<int>(offset);
    return blocking;
  }
  const int64_t segment = m <= p && 4 * m <= 3 * size ? m
                          : 4 * p <= 3 * size         ? smaller(m, size - p + 1)
                                                      : smaller(m, size / 2);
  blocking.segment_length = static_cast<int>(segment);
  blocking.block_length = static_cast<int>(size - segment + 1);
  blocking.lead = static_cast<int>(segment - 1);
  return blocking;
}

ConvolvePlan choose_blocking(const Blocking& operands, const Counts& counts,
                             const ConvolveLimits& limits) {
  ConvolvePlan best{};
  double least = std::numeric_limits<double>::infinity();
  for (int size : limits.sizes) {
    const Blocking blocking = fit(operands, size);
    const int64_t segments = ceil_div(blocking.filter.length, blocking.segment_length);
    const int64_t tasks = counts.lines * ceil_div(blocking.out_length, blocking.block_length);
    const int64_t terms = segments * counts.summed;
    const bool shared = terms == 1 && (tasks > counts.filters || size > limits.max_summing_size);
    if (!shared && size > limits.max_summing_size) continue;
    const auto rounded = [&](int64_t count) { return round_up(count, limits.task_granule); };
    const int64_t transforms =
        2 * rounded(tasks * terms) + rounded(shared ? counts.filters : tasks);
    const double cost =
        static_cast<double>(transforms) * size * (std::log2(size) + kOverheadStages);
    if (cost >= least) continue;
    least = cost;
    best.blocking = blocking;
    best.shared_spectra = shared;
    best.segments = segments;
    best.terms_per_part =
        smaller(ceil_div(terms, ceil_div(limits.busy_points, tasks * size)), kMaxTermsPerPart);
    best.parts = ceil_div(terms, best.terms_per_part);
  }
  return best;
}

// Adds an outer loop to both of the plan's loop nests. They run in step, so the loop is merged with
// its neighbour only if it can be in both.
void add_task_loop(ConvolvePlan& plan, const Loop& data, const Loop& filter) {
  std::vector<Loop> merged_data = plan.task_data, merged_filters = plan.task_filters;
  add_outer_loop(merged_data, data);
  add_outer_loop(merged_filters, filter);
  if (merged_data.size() == merged_filters.size()) {
    plan.task_data = merged_data;
    plan.task_filters = merged_filters;
  } else {
    plan.task_data.push_back(data);
    plan.task_filters.push_back(filter);
  }
}

}  // namespace

ConvolvePlan plan_convolve(const Convolve& problem, const ConvolveLimits& limits) {
  const auto axis = static_cast<size_t>(problem.axis);
  const auto size_of = [&](const ConvolveOperand& x) {
    return std::pair(x.shape[axis], product(x.shape));
  };
  const bool swap = size_of(problem.b) > size_of(problem.a);
  const ConvolveOperand& signal = swap ? problem.b : problem.a;
  const ConvolveOperand& filter = swap ? problem.a : problem.b;
  const Shape signal_strides = row_major_strides(signal.shape);
  const Shape filter_strides = row_major_strides(filter.shape);
  const Shape out_strides = row_major_strides(problem.out_shape);

  Counts counts{product(problem.out_shape) / problem.out_shape[axis],
                product(filter.shape) / filter.shape[axis], 1};
  for (size_t i = 0; i < signal.shape.size(); ++i) {
    if (i != axis && problem.out_shape[i] == 1) counts.summed *= signal.shape[i];
  }
  ConvolvePlan plan =
      choose_blocking({{signal.data, signal.shape[axis], signal_strides[axis], signal.reversed},
                       {filter.data, filter.shape[axis], filter_strides[axis], filter.reversed},
                       problem.out_shape[axis],
                       out_strides[axis],
                       problem.offset,
                       problem.period,
                       0,
                       0,
                       0,
                       0},
                      counts, limits);
  plan.a_is_signal = !swap;
  plan.side_by_side = out_strides[axis] > 1;

  const int64_t blocks = ceil_div(plan.blocking.out_length, plan.blocking.block_length);
  const auto add_blocks = [&] { add_task_loop(plan, {blocks, 0, 0}, {blocks, 0, 1}); };
  int64_t spectrum = 1;
  for (size_t i = signal.shape.size(); i-- > 0;) {
    if (i == axis) {
      if (blocks >= kManyBlocks) add_blocks();
      continue;
    }
    const int64_t size = problem.out_shape[i];
    const int64_t signal_stride = signal.shape[i] > 1 ? signal_strides[i] : 0;
    const bool has_filters = filter.shape[i] > 1;
    const int64_t filter_stride = !has_filters          ? 0
                                  : plan.shared_spectra ? spectrum
                                                        : filter_strides[i];
    add_task_loop(plan, {size, signal_stride, out_strides[i]}, {size, filter_stride, 0});
    add_outer_loop(plan.filters, {filter.shape[i], filter_strides[i], spectrum});
    if (size == 1) add_outer_loop(plan.summed, {signal.shape[i], signal_stride, filter_stride});
    spectrum *= filter.shape[i];
  }
  if (blocks < kManyBlocks) add_blocks();
  return plan;
}

}  // namespace jaxops
