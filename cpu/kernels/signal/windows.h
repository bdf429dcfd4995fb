// One window of a line for each lane of a vector, moved to or from a buffer of such vectors.
#pragma once

#include <algorithm>
#include <array>

#include "common/signal/convolve.h"
#include "cpu/kernels/lines/bundle.h"

namespace jaxops::JAXOPS_ISA {

template <class T, int Lanes, int Width>
struct WindowedLines {
  Sequence sequence;
  int64_t period = 0;
  int64_t origins[Lanes] = {};
  Window windows[Lanes] = {};

  void aim(int lane, int64_t origin, const Window& window) {
    origins[lane] = origin;
    windows[lane] = window;
  }

  template <class Slot>
  void load(Slot* buffer, int size) const {
    const Range common = common_points();
    std::fill(buffer, buffer + common.begin * Width, Slot{});
    std::fill(buffer + common.end * Width, buffer + size * Width, Slot{});
    move<true>(reinterpret_cast<T*>(buffer), common);
  }

  template <class Slot>
  void store(Slot* buffer) const {
    move<false>(reinterpret_cast<T*>(buffer), common_points());
  }

 private:
  int64_t wrapped(int64_t index) const {
    return period ? (index % period + period) % period : index;
  }

  T* address(int lane, int64_t point) const {
    const int64_t index = wrapped(windows[lane].start + point);
    const int64_t position = sequence.reversed ? sequence.length - 1 - index : index;
    return static_cast<T*>(const_cast<void*>(sequence.data)) +
           (origins[lane] + position * sequence.stride) * Width;
  }

  Range common_points() const {
    Range common{0, INT32_MAX};
    for (const Window& window : windows) {
      common = {larger(common.begin, window.begin), smaller(common.end, window.end)};
    }
    return {common.begin, larger(common.begin, common.end)};
  }

  // What all windows have moves as vectors, in stretches between wraps; the rest one by one.
  template <bool Load>
  void move(T* buffer, const Range& common) const {
    for (int64_t begin = common.begin, end; begin < common.end; begin = end) {
      end = common.end;
      for (const Window& window : windows) {
        if (period) end = smaller(end, begin + period - wrapped(window.start + begin));
      }
      move_stretch<Load>(buffer, begin, end);
    }
    for (int lane = 0; lane < Lanes; ++lane) {
      const Window& window = windows[lane];
      for (const Range& rest : {Range{window.begin, smaller(window.end, common.begin)},
                                Range{larger(window.begin, common.end), window.end}}) {
        for (int64_t point = rest.begin; point < rest.end; ++point) {
          for (int part = 0; part < Width; ++part) {
            T &element = address(lane, point)[part],
              &slot = buffer[(point * Width + part) * Lanes + lane];
            (Load ? slot : element) = Load ? element : slot;
          }
        }
      }
    }
  }

  template <bool Load>
  void move_stretch(T* buffer, int64_t begin, int64_t end) const {
    Bundle<T, Lanes> bundle{1, Width, end - begin, sequence.stride * Width, {}};
    for (int lane = 0; lane < Lanes; ++lane) {
      bundle.lines[0][lane] = address(lane, sequence.reversed ? end - 1 : begin);
    }
    T* const first = buffer + begin * Width * Lanes;
    move_bundle<Load>(bundle, &first);
    // Only operands are ever reversed, so this follows a load.
    auto* const points = reinterpret_cast<std::array<T, Width * Lanes>*>(first);
    if (sequence.reversed) std::reverse(points, points + (end - begin));
  }
};

}  // namespace jaxops::JAXOPS_ISA
