#include "common/filter/filter.h"

#include <algorithm>

namespace jaxops {
namespace {

// The join's work grows with the cube of the state's size, so a larger state is never cut.
constexpr int kMaxJoinedState = 128;
// A partition's length is an odd multiple of this. Partitions then start on cache lines, and do not
// compete for the same sets of a cache.
constexpr int64_t kLengthUnit = 16;
// A multiply-add in double-double arithmetic takes about this many in double precision.
constexpr double kDoubleDoubleCost = 16;

double pass_time(const Filter& filter, const FilterCosts& costs, int64_t lines, int64_t length) {
  const int arithmetic = filter.coefficient_count() * (filter.is_complex ? 4 : 1);
  const int64_t waves = ceil_div(ceil_div(lines, costs.lanes), costs.lane_batches);
  return waves * length * (costs.step_time + arithmetic * costs.arithmetic_time);
}

double expected_time(const Filter& filter, const FilterCosts& costs, const Partitions& partitions) {
  const int64_t length = filter.output.length, lines = filter.lines;
  // The gradient's last pass filters twice forwards, and does twice the arithmetic backwards.
  const int first_passes = filter.is_gradient() ? 2 : 1, last_passes = first_passes * first_passes;
  if (partitions.count == 0) return last_passes * pass_time(filter, costs, lines, length);
  const double pass = pass_time(filter, costs, lines * partitions.count, partitions.length) +
                      pass_time(filter, costs, lines, length % partitions.length);
  const double size = filter.state_size();
  const double products = size * size * (ceil_log2(length) * size / 2 + partitions.count * 2);
  const double join = products * costs.join_time * (filter.is_complex ? 4 : 1) *
                      (filter.double_precision ? kDoubleDoubleCost : 1);
  return (first_passes + last_passes) * pass + ceil_div(lines, costs.joins) * join +
         costs.fixed_time;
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
