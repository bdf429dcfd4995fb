// How a convolution is cut into blocks that fit on the chip.
#pragma once

#include "common/math/integers.h"

namespace jaxops {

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

}  // namespace jaxops
