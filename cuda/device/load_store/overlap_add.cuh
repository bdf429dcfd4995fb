// Adds up the frames that a block holds. common/math/framing.h has the method.
#pragma once

#include "common/math/framing.h"

namespace jaxops {

// A line's number within its tile, and a thread's among the `threads` of that line.
struct PlaceInTile {
  int lines, line, threads, thread;
};

// reader_of(signal) gives a function of a line's number in the tile and of a point's in that line.
template <class T, class ReaderOf>
__device__ __forceinline__ void overlap_add(const Framing& framing, PlaceInTile place, T* output,
                                            T* carries, ReaderOf&& reader_of) {
  const int64_t first = int64_t{blockIdx.x} * place.lines;
  const int length = framing.length, hop = smaller(framing.hop, length);
  // The signal of the tile's first line, and that line's frame.
  const int64_t base =
      framing.lines() >> 32 ? first / framing.frames : unsigned(first) / unsigned(framing.frames);
  const auto locate = [&](int line, int64_t& signal, int64_t& frame) {
    signal = base, frame = first - base * framing.frames + line;
    while (frame >= framing.frames) frame -= framing.frames, ++signal;
  };
  // Calls write(j, sum) for points j of that line, each summed with the lines before it.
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
