#include "common/filter/filter.h"

#include <algorithm>

namespace jaxops {
namespace {

// The join's work grows with the cube of the state's size, so a larger state is never cut.
constexpr int kMaxJoinedState = 128;
// A partition's length is an odd multiple of this. Partitions then start on cache lines, and do not
// compete for the same sets of a cache.
constexpr int64_t kLengthUnit = 16;
// Starting and ending a lane batch takes about as long as filtering this many samples.
constexpr int64_t kStartSamples = 32;
// Double-double arithmetic takes this many times as long as plain arithmetic in the first pass. The
// factor is smaller in the join, which spends much of its time waiting for loads.
constexpr double kDoubleDoublePassCost = 6, kDoubleDoubleJoinCost = 2;

double expected_time(const Filter& filter, const FilterCosts& costs, const Partitions& partitions) {
  const int64_t length = filter.output.length, lines = filter.lines;
  const double real_products = filter.is_complex ? 4 : 1;
  const double wide_cost = filter.double_precision ? kDoubleDoublePassCost : 1;
  const double arithmetic = filter.coefficient_count() * real_products * costs.arithmetic_time;
  const auto steps = [&](int64_t pieces, int64_t samples) {
    return ceil_div(ceil_div(pieces, costs.lanes), costs.lane_batches) * (samples + kStartSamples);
  };
  // The gradient's last pass filters twice forwards, and does twice the arithmetic backwards.
  const int directions = filter.is_gradient() ? 2 : 1;
  const double first_step = directions * (costs.step_time + arithmetic * wide_cost);
  const double last_step = directions * directions * (costs.step_time + arithmetic);
  if (partitions.count == 0) return steps(lines, length) * last_step;

  const double passes =
      (first_step + last_step) * (steps(lines * partitions.count, partitions.length) +
                                  steps(lines, length % partitions.length));
  const double size = filter.state_size();
  const int64_t chunk = smaller(partitions.count, costs.join_chunk);
  const int64_t chunks = ceil_div(partitions.count, chunk);
  const double powers = ceil_div(lines, costs.joins) * ceil_log2(length) * size / 2;
  const double sums = 2 * (ceil_div(lines * chunks, costs.joins) * chunk +
                           ceil_div(lines, costs.joins) * (chunks - 1));
  const double join = (powers + sums) * size * size * real_products * costs.join_time *
                      (filter.double_precision ? kDoubleDoubleJoinCost : 1);
  return passes + join + costs.fixed_time;
}

}  // namespace

std::vector<FilterArray*> Filter::arrays() {
  std::vector<FilterArray*> all{&coefficients};
  if (runs_forwards) all.insert(all.end(), {&forward.signal, &forward.state});
  if (runs_backwards) all.insert(all.end(), {&backward.signal, &backward.state});
  all.insert(all.end(), {&output, &final_state});
  if (is_gradient()) all.push_back(&coefficient_cotangents);
  return all;
}

Partitions choose_partitions(const Filter& filter, const FilterCosts& costs) {
  const int64_t length = filter.output.length;
  Partitions best;
  double least = expected_time(filter, costs, best);
  if (filter.state_size() > kMaxJoinedState) return best;
  for (int64_t wanted = 2; wanted * 2 * kLengthUnit <= length; wanted += ceil_div(wanted, 16)) {
    const int64_t units = ceil_div(length, wanted * kLengthUnit);
    for (const int64_t odd : {units | 1, (units - 2) | 1}) {
      const Partitions option{length / (odd * kLengthUnit), odd * kLengthUnit};
      const double time = expected_time(filter, costs, option);
      if (time < least) least = time, best = option;
    }
  }
  return best;
}

}  // namespace jaxops
