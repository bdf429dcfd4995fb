// Adds up the frames that a block holds. common/math/framing.h has the method.
#pragma once

#include "common/math/framing.h"

namespace jaxops {

// Says where a thread is: on line `line` of a tile's `lines`, as number `thread` of that line's
// `threads`.
struct PlaceInTile {
  int lines, line, threads, thread;
};

// Writes the sums of the tile's frames to `output`, and the overlap carry, which reaches into the
// samples of later tiles, to `carries`. reader_of(signal) returns a function that gives a frame's
// point from the line's number in the tile and the point's number in that line.
template <class T, class ReaderOf>
__device__ __forceinline__ void overlap_add(const Framing& framing, PlaceInTile place, T* output,
                                            T* carries, ReaderOf&& reader_of) {
  const int64_t first = int64_t{blockIdx.x} * place.lines;
  const int length = framing.length, hop = smaller(framing.hop, length);
  // `base` is the signal of the tile's first line. `locate` finds any line's signal and frame.
  const int64_t base =
      framing.lines() >> 32 ? first / framing.frames : unsigned(first) / unsigned(framing.frames);
  const auto locate = [&](int line, int64_t& signal, int64_t& frame) {
    signal = base, frame = first - base * framing.frames + line;
    while (frame >= framing.frames) frame -= framing.frames, ++signal;
  };
  // Calls write(j, sum) for some points j of a line. Each sum is of that point and of the points of
  // earlier frames in the tile that fall on the same sample.
  const auto sum_up = [&](int line, int64_t signal, int64_t frame, int begin, int end, int step,
                          auto write) {
    const auto point = reader_of(signal);
    const int earliest = line - smaller(frame, line);
    for (int j = begin; j < end; j += step) {
      T sum = point(line, j);
      for (int i = line - 1, at = j + hop; i >= earliest && at < length; --i, at += hop)
        sum += point(i, at);
      write(j, sum);
    }
  };

  int64_t signal, frame;
  locate(place.line, signal, frame);
  if (signal < framing.signals) {
    const Range own = framing.owned(frame);
    T* const samples = output + (signal * framing.samples + framing.start(frame));
    sum_up(place.line, signal, frame, own.begin + place.thread, smaller(own.end, length),
           place.threads, [&](int j, T sum) { samples[j] = sum; });
    for (int64_t j = larger(own.begin, length) + place.thread; j < own.end; j += place.threads)
      samples[j] = 0;
  }
  locate(place.lines - 1, signal, frame);
  if (signal < framing.signals && frame + 1 < framing.frames) {
    T* const carry = carries + blockIdx.x * framing.carry_size() - hop;
    sum_up(place.lines - 1, signal, frame, hop + threadIdx.x, length, place.lines * place.threads,
           [&](int j, T sum) { carry[j] = sum; });
  }
}

}  // namespace jaxops
