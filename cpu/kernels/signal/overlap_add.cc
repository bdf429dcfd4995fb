#include "cpu/kernels/signal/overlap_add.h"

#include <algorithm>

#include "cpu/kernels/cores/mixed_radix/points.h"
#include "cpu/kernels/lines/move_lines.h"

namespace jaxops::JAXOPS_ISA {
namespace {

// The destination of one frame: each point in `range` is added to `data[origin + point]`.
template <class T>
struct Destination {
  T* data;
  int64_t origin;
  Range range;

  // Adds the frame's points in the range `part`, which `points` holds, times `window` unless that
  // is null.
  void add(const T* __restrict points, const Range& part, const T* __restrict window) const {
    T* __restrict const sums = data;
    const int64_t to = origin, from = -part.begin, end = smaller(range.end, part.end);
    const int64_t begin = larger(range.begin, part.begin);
    if (window) {
      for (int64_t j = begin; j < end; ++j) sums[to + j] += points[from + j] * window[j];
    } else {
      for (int64_t j = begin; j < end; ++j) sums[to + j] += points[from + j];
    }
  }
};

}  // namespace

template <class T>
OverlapAdd<T>::OverlapAdd(const Framing& framing, T* output)
    : framing_(framing),
      output_(output),
      groups_(ceil_div(framing.lines(), kLanes<T>)),
      carries_(groups_ * framing.carry_size() * sizeof(T)) {}

template <class T>
void OverlapAdd<T>::add(int64_t first_line, const Vector<T>* points,
                        const T* const* windows) const {
  constexpr int64_t kPart = cpu_tuning::kFramePartPoints;
  const int lanes = smaller(kLanes<T>, framing_.lines() - first_line);
  T* const carry = carries_.data<T>() + first_line / kLanes<T> * framing_.carry_size();
  std::fill_n(carry, framing_.carry_size(), 0);
  Destination<T> in_signal[kLanes<T>], in_carry[kLanes<T>];
  int64_t signal = first_line / framing_.frames, frame = first_line % framing_.frames;
  for (int lane = 0; lane < lanes; ++lane) {
    const int64_t origin = signal * framing_.samples + framing_.start(frame), left = lanes - lane;
    const Range own = framing_.owned(frame);
    if (own.begin < own.end)
      std::fill(output_ + (origin + own.begin), output_ + (origin + own.end), 0);
    in_signal[lane] = {output_, origin, framing_.owned(frame, left)};
    const int64_t edge = frame + left < framing_.frames ? left * framing_.hop : framing_.length;
    in_carry[lane] = {carry, -edge, {edge, framing_.length}};
    if (++frame == framing_.frames) frame = 0, ++signal;
  }

  alignas(kCacheLine) T rows[kLanes<T>][kPart + kCacheLine / sizeof(T)];
  LineAddresses<T, kLanes<T>> addresses{1, 1, 0, 1, {}};
  for (int lane = 0; lane < kLanes<T>; ++lane)
    addresses.lines[0][lane] = rows[windows ? lane : point_in_lane<T>(lane)];
  for (int64_t begin = 0; begin < framing_.length; begin += kPart) {
    const Range part{begin, smaller(begin + kPart, framing_.length)};
    T* const vectors = reinterpret_cast<T*>(const_cast<Vector<T>*>(points + begin));
    addresses.points = part.end - begin;
    move_lines<false>(addresses, &vectors);
    for (int lane = 0; lane < lanes; ++lane) {
      in_signal[lane].add(rows[lane], part, windows ? windows[lane] : nullptr);
      in_carry[lane].add(rows[lane], part, windows ? windows[lane] : nullptr);
    }
  }
}

template <class T>
void OverlapAdd<T>::finish(const Threads& threads) const {
  const int workers = threads.workers_for(groups_ * framing_.carry_size() * sizeof(T));
  threads.for_ranges(workers, groups_, [&](int, int64_t begin, int64_t end) {
    for (int64_t group = begin; group < end; ++group) {
      framing_.add_carries(group, kLanes<T>, carries_.data<T>(), output_);
    }
  });
}

template class OverlapAdd<float>;
template class OverlapAdd<double>;

}  // namespace jaxops::JAXOPS_ISA
