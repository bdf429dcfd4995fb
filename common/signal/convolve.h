#pragma once

#include <vector>

#include "common/base/sizes.h"
#include "common/math/blocking.h"

namespace jaxops {

struct ConvolveOperand {
  const void* data;
  Shape shape;
  bool reversed;  // Whether the operand is read backwards along the convolved axis.
};

// Describes a convolution: output[k] is entry k + offset of the full linear convolution of two
// operands along `axis`, wrapped around `period` unless that is 0. The other axes broadcast, or are
// summed where the output has size 1.
struct Convolve {
  ConvolveOperand a, b;
  void* output;
  Shape out_shape;
  int64_t axis, offset, period;
  bool is_real, double_precision;

  int64_t element_size() const { return (double_precision ? 8 : 4) * (is_real ? 1 : 2); }
  int64_t output_bytes() const { return product(out_shape) * element_size(); }
};

// The plan of a convolution, as a set of tasks. A task produces one block of one output line.
//
// With `shared_spectra`, each filter is transformed once beforehand, and a task multiplies by that
// spectrum. Otherwise a task transforms both operands, for each term of a sum over the filter's
// segments and the summed axes. If that leaves too few tasks or too long a sum, the terms are
// divided into `parts` partial sums, which are then added in a CompensatedSum.
struct ConvolvePlan {
  Blocking blocking;
  bool a_is_signal, shared_spectra, side_by_side;
  // The loops over the tasks, with offsets into the signal (in) and the output (out).
  std::vector<Loop> task_data;
  // The loops over the tasks again, with the filter's offset or its spectrum's number (in), and the
  // block's number (out).
  std::vector<Loop> task_filters;
  // The loops over the filters, with each one's offset (in) and its spectrum's number (out).
  std::vector<Loop> filters;
  // The loops over the summed axes, with offsets into the signal (in) and the filter (out).
  std::vector<Loop> summed;
  int64_t segments, parts, terms_per_part;

  int64_t tasks() const { return iteration_count(task_data); }
  int64_t terms() const { return segments * iteration_count(summed); }
};

// The limits of a device that a convolution is planned within. Sizes count elements.
struct ConvolveLimits {
  std::vector<int> sizes;  // The transform sizes to choose from, in ascending order.
  int max_summing_size;
  int64_t task_granule;  // The number of tasks that run together in the time of one.
  int64_t busy_points;   // The number of points in flight that keeps the device busy.
};

ConvolvePlan plan_convolve(const Convolve& problem, const ConvolveLimits& limits);

}  // namespace jaxops
