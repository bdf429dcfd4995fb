// Describes how a convolution is cut into blocks that fit in cache or shared memory.
#pragma once

#include "common/math/integers.h"

namespace jaxops {

// The part of a line that one block covers. Point t of the block is entry start + t of the line if
// begin <= t < end, and zero otherwise.
struct Window {
  int64_t start;
  int begin, end;
};

// The lines of one operand of a convolution. Lengths and strides count elements.
struct Sequence {
  const void* data;
  int64_t length, stride;
  bool reversed;
};

// The sizes for overlap-save. The output is cut into blocks, and a long filter into segments. Each
// pair of a block and a segment takes one window of the signal and a transform of `size` points.
struct Blocking {
  Sequence signal, filter;
  int64_t out_length, out_stride, offset, period;
  int size, block_length, segment_length;
  int lead;  // The index in the transform's result at which the output block begins.

  JAXOPS_HOST_DEVICE Window window(int64_t start, int64_t first, int64_t end) const {
    const int64_t begin = smaller(larger(first - start, 0), size);
    return {start, static_cast<int>(begin),
            static_cast<int>(smaller(larger(end - start, begin), size))};
  }

  // Returns the window of the signal for that block and segment. If `period` is not 0, the caller
  // must wrap the window's indices around it.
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
