// Reads and writes windows of long lines, such as the overlapping blocks of a convolution. Each
// lane has its own window. The points that all of them have (=) move as vectors, the others (x)
// move one by one, and those outside a window (.) read as zero and are not written:
//
//   lane 0   . . x x = = = = = x x
//   lane 1   x x x x = = = = = x x
//   lane 2   . . . . = = = = = . .
#pragma once

#include <algorithm>
#include <array>

#include "common/math/blocking.h"
#include "cpu/kernels/lines/lane_batch.h"
#include "cpu/kernels/lines/move_lines.h"

namespace jaxops::JAXOPS_ISA {

// A window of the line that starts at element `origin` of an array.
struct LineWindow {
  int64_t origin;
  Window window;
};

// The windows of one buffer. `Width` is 1 for real points and 2 for complex ones.
template <class T, int Lanes, int Width>
class BufferWindows {
 public:
  using V = LineVector<T, Lanes>;

  // locate(place) returns a lane's LineWindow. Indices wrap around `period`, unless that is 0.
  template <class Place, class Locate>
  BufferWindows(const Sequence& sequence, int64_t period, const Place (&places)[Lanes],
                const Locate& locate)
      : sequence_(sequence), period_(period) {
#pragma GCC unroll 1
    for (int lane = 0; lane < Lanes; ++lane) {
      const LineWindow located = locate(places[lane]);
      origins_[lane] = located.origin;
      windows_[lane] = located.window;
    }
  }

  [[gnu::noinline]] void read(V* data, int64_t points) const {
    const Range common = common_points();
    std::fill(data, data + common.begin * Width, V{});
    std::fill(data + common.end * Width, data + points * Width, V{});
    move<true>(reinterpret_cast<T*>(data), common);
  }

  [[gnu::noinline]] void write(V* data) const {
    move<false>(reinterpret_cast<T*>(data), common_points());
  }

 private:
  int64_t wrapped(int64_t index) const {
    return period_ ? (index % period_ + period_) % period_ : index;
  }

  T* address(int lane, int64_t point) const {
    const int64_t index = wrapped(windows_[lane].start + point);
    const int64_t position = sequence_.reversed ? sequence_.length - 1 - index : index;
    return static_cast<T*>(const_cast<void*>(sequence_.data)) +
           (origins_[lane] + position * sequence_.stride) * Width;
  }

  Range common_points() const {
    Range common{0, INT32_MAX};
    for (const Window& window : windows_) {
      common = {larger(common.begin, window.begin), smaller(common.end, window.end)};
    }
    return {common.begin, larger(common.begin, common.end)};
  }

  template <bool Read>
  void move(T* buffer, const Range& common) const {
    // The common points move in contiguous stretches, each of which ends where one of the windows
    // wraps around.
    for (int64_t begin = common.begin, end; begin < common.end; begin = end) {
      end = common.end;
      for (const Window& window : windows_) {
        if (period_) end = smaller(end, begin + period_ - wrapped(window.start + begin));
      }
      move_stretch<Read>(buffer, begin, end);
    }
    for (int lane = 0; lane < Lanes; ++lane) {
      const Window& window = windows_[lane];
      for (const Range& rest : {Range{window.begin, smaller(window.end, common.begin)},
                                Range{larger(window.begin, common.end), window.end}}) {
        for (int64_t point = rest.begin; point < rest.end; ++point) {
          for (int part = 0; part < Width; ++part) {
            T& in_array = address(lane, point)[part];
            T& in_buffer = buffer[(point * Width + part) * Lanes + lane];
            (Read ? in_buffer : in_array) = Read ? in_array : in_buffer;
          }
        }
      }
    }
  }

  template <bool Read>
  void move_stretch(T* buffer, int64_t begin, int64_t end) const {
    LineAddresses<T, Lanes> addresses;
    addresses.buffers = 1;
    addresses.width = Width;
    addresses.points = end - begin;
    addresses.stride = sequence_.stride * Width;
    for (int lane = 0; lane < Lanes; ++lane) {
      addresses.lines[0][lane] = address(lane, sequence_.reversed ? end - 1 : begin);
    }
    T* const first = buffer + begin * Width * Lanes;
    move_lines<Read>(addresses, &first);
    // Only operands are ever reversed, so only a read has to reverse the points.
    auto* const points = reinterpret_cast<std::array<T, Width * Lanes>*>(first);
    if (Read && sequence_.reversed) std::reverse(points, points + (end - begin));
  }

  Sequence sequence_;
  int64_t period_;
  int64_t origins_[Lanes];
  Window windows_[Lanes];
};

// The read of a Load, which fills `points` points of each buffer from its lanes' windows.
template <int Width, class Locate>
struct ReadWindows {
  Sequence sequence;
  int64_t period, points;
  Locate locate;

  template <class T, int Lanes, class Place>
  void operator()(LaneBatch<T, Lanes, Place>& lane_batch) const {
    for (auto& buffer : lane_batch) {
      BufferWindows<T, Lanes, Width>(sequence, period, buffer.places, locate)
          .read(buffer.data, points);
      buffer.size = points * Width;
    }
  }
};

// The write of a Store, which copies each lane of each buffer to its window.
template <int Width, class Locate>
struct WriteWindows {
  Sequence sequence;
  Locate locate;

  template <class T, int Lanes, class Place>
  void operator()(const LaneBatch<T, Lanes, Place>& lane_batch) const {
    for (const auto& buffer : lane_batch) {
      BufferWindows<T, Lanes, Width>(sequence, 0, buffer.places, locate).write(buffer.data);
    }
  }
};

template <int Width, class Locate>
auto read_windows(const Sequence& sequence, int64_t period, int64_t points, Locate locate) {
  return ReadWindows<Width, Locate>{sequence, period, points, locate};
}

template <int Width, class Locate>
auto write_windows(const Sequence& sequence, Locate locate) {
  return WriteWindows<Width, Locate>{sequence, locate};
}

}  // namespace jaxops::JAXOPS_ISA
