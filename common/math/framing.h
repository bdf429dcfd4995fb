// Describes how signals are cut into overlapping frames, and how frames are added up again.
//
// The frames of all signals are numbered as lines, and a GPU tile or CPU buffer holds a group of
// consecutive frames. A frame owns the samples from its start to the start of the next frame. A
// group writes the sums of its frames to the samples that they own. What reaches beyond those goes
// to the group's overlap carry:
//
//   frames   [0 0 0 0 0 0]
//                [1 1 1 1 1 1]
//                    [2 2 2 2 2 2]
//   sums     |   owned   | carry  |
//
// The carries are added afterwards, so the order of a sum never depends on which group ran first.
#pragma once

#include "common/math/integers.h"

namespace jaxops {

// The sizes of a set of framed signals. Point j of frame t is sample t * hop + j - lead of its
// signal, or zero if there is no such sample.
struct Framing {
  int64_t signals, samples, frames, length, hop, lead;

  JAXOPS_HOST_DEVICE int64_t lines() const { return signals * frames; }
  JAXOPS_HOST_DEVICE int64_t carry_size() const { return larger(length - hop, 0); }
  JAXOPS_HOST_DEVICE int64_t start(int64_t frame) const { return frame * hop - lead; }

  // Returns the range of a frame's first `count` points that falls inside the signal.
  JAXOPS_HOST_DEVICE Range inside(int64_t frame, int64_t count) const {
    const int64_t begin = smaller(larger(-start(frame), 0), count);
    return {begin, larger(smaller(samples - start(frame), count), begin)};
  }

  // Returns the points, counted from the start of `frame`, that it and the next `count` - 1 frames
  // own. The last frame of a signal owns all the samples from its start on.
  JAXOPS_HOST_DEVICE Range owned(int64_t frame, int64_t count = 1) const {
    return inside(frame, frame + count < frames ? count * hop : samples + lead);
  }

  // Adds the carries of earlier groups to the samples that `group` owns. Each group has `size`
  // lines.
  template <class T>
  JAXOPS_HOST_DEVICE void add_carries(int64_t group, int64_t size, const T* carries, T* output,
                                      int thread = 0, int threads = 1) const {
    const int64_t signal = group * size / frames, frame = group * size - signal * frames;
    const Range points = owned(frame, size);
    const int64_t origin = signal * samples + start(frame);
    for (int64_t back = 0; back < frame && back * hop < carry_size(); back += size) {
      const T* const carry = carries + --group * carry_size() + back * hop;
      const int64_t end = smaller(points.end, carry_size() - back * hop);
      for (int64_t j = points.begin + thread; j < end; j += threads) output[origin + j] += carry[j];
    }
  }
};

}  // namespace jaxops
