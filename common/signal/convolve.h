#pragma once

#include <vector>

#include "common/base/sizes.h"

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

// Point t of a block is entry start + t of a line if begin <= t < end, and zero otherwise.
struct Window {
  int64_t start;
  int begin, end;
};

// One operand's lines. Lengths and strides count elements.
struct Sequence {
  const void* data;
  int64_t length, stride;
  bool reversed;
};

// Overlap-save: the output is cut into blocks, and, if the filter is long, the filter into
// segments. Each block and segment takes one window of the signal, and a transform of `size`
// points.
struct Blocking {
  Sequence signal, filter;
  int64_t out_length, out_stride, offset, period;
  int size, block_length, segment_length;
  int lead;  // Where in the transform's result the block begins.

  JAXOPS_HOST_DEVICE Window window(int64_t start, int64_t first, int64_t end) const {
    const int64_t begin = smaller(larger(first - start, 0), size);
    return {start, static_cast<int>(begin),
            static_cast<int>(smaller(larger(end - start, begin), size))};
  }

  // With a period, indices are to be wrapped around it.
  JAXOPS_HOST_DEVICE Window signal_window(int64_t block, int64_t segment) const {
    const int64_t start = block * block_length + offset - segment * segment_length - lead;
    return period ? Window{start, 0, size} : window(start, 0, signal.length);
  }
  JAXOPS_HOST_DEVICE Window filter_window(int64_t segment) const {
    const int64_t start = segment * segment_length;
    return window(start, start, smaller(start + segment_length, filter.length));
  }
  JAXOPS_HOST_DEVICE Window output_window(int64_t block) const {
    const int64_t first = block * block_length;
    return window(first - lead, first, smaller(first + block_length, out_length));
  }
};

// A task produces one block of one output line, by one of two routes:
// - with `shared_spectra`, each filter is transformed once beforehand, and a task multiplies;
// - otherwise a task transforms both operands, for each term of a sum over segments and summed
//   axes. If that leaves too few tasks, the terms are dealt out to `parts`, which are then added.
struct ConvolvePlan {
  Blocking blocking;
  bool shared_spectra, side_by_side;
  std::vector<Loop> task_data;     // Offsets into the signal and the output.
  std::vector<Loop> task_filters;  // The filter's offset or its spectrum's number; the block's.
  std::vector<Loop> filters;       // The filter's offset, and its spectrum's number.
  std::vector<Loop> summed;        // Offsets into the signal and the filter.
  int64_t segments, parts, terms_per_part;

  int64_t tasks() const { return turn_count(task_data); }
  int64_t terms() const { return segments * turn_count(summed); }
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
