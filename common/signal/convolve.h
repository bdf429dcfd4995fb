#pragma once

#include <vector>

#include "common/base/sizes.h"
#include "common/math/blocking.h"

namespace jaxops {

struct ConvolveOperand {
  const void* data;
  Shape shape;
  bool reversed;  // Along the convolved axis.
};

// output[k] is entry k + offset of the full linear convolution of two operands along `axis`,
// wrapped around `period` unless that is 0. Other axes broadcast, or are summed where the output
// has size 1.
struct Convolve {
  ConvolveOperand a, b;
  void* output;
  Shape out_shape;
  int64_t axis, offset, period;
  bool is_real, double_precision;

  int64_t element_size() const { return (double_precision ? 8 : 4) * (is_real ? 1 : 2); }
  int64_t output_bytes() const { return product(out_shape) * element_size(); }
};

// A task produces one block of one output line, by one of two methods:
// - with `shared_spectra`, each filter is transformed once beforehand, and a task multiplies;
// - otherwise a task transforms both operands, for each term of a sum over segments and summed
//   axes. If that leaves too few tasks or too long a sum, the terms are dealt out to `parts`,
//   whose results are then added in a CompensatedSum.
struct ConvolvePlan {
  Blocking blocking;
  bool a_is_signal, shared_spectra, side_by_side;
  std::vector<Loop> task_data;     // Offsets into the signal and the output.
  std::vector<Loop> task_filters;  // The filter's offset or its spectrum's number; the block's.
  std::vector<Loop> filters;       // The filter's offset, and its spectrum's number.
  std::vector<Loop> summed;        // Offsets into the signal and the filter.
  int64_t segments, parts, terms_per_part;

  int64_t tasks() const { return iteration_count(task_data); }
  int64_t terms() const { return segments * iteration_count(summed); }
};

// What a device offers. Sizes count elements.
struct ConvolveLimits {
  std::vector<int> sizes;  // Ascending.
  int max_summing_size;
  int64_t task_granule;  // Tasks that run for the price of one.
  int64_t busy_points;   // Points in flight that keep the device busy.
};

ConvolvePlan plan_convolve(const Convolve& problem, const ConvolveLimits& limits);

}  // namespace jaxops
