// Reads and writes whole lines of an array, at the offsets that a LoopGeometry gives.
#pragma once

#include "cpu/kernels/lines/bundle.h"
#include "cpu/kernels/lines/move_lines.h"

namespace jaxops::JAXOPS_ISA {

template <class T>
struct ArrayLines {
  T* data;
  int width;       // 1 for real points, 2 for complex ones.
  int64_t extent;  // Points in a line.
  int64_t stride;  // Between them, in elements.
};

namespace arrays_detail {

// Moves the first `points` of each line, and zeroes the rest of its extent.
template <bool Read, class T, int Lanes>
JAXOPS_INLINE void move(const ArrayLines<T> array, int64_t points,
                        const Bundle<T, Lanes, Offsets>& bundle) {
  LineAddresses<T, Lanes> addresses;
  addresses.buffers = bundle.count;
  addresses.width = array.width;
  addresses.points = points;
  addresses.stride = array.stride * array.width;
  addresses.has_next = bundle.has_next;
  T* data[cpu_tuning::kMaxBundleBuffers];
  for (int i = 0; i < addresses.buffers; ++i) {
    data[i] = reinterpret_cast<T*>(bundle.buffers[i].data);
    for (int lane = 0; lane < Lanes; ++lane) {
      const Offsets& place = bundle.buffers[i].places[lane];
      addresses.lines[i][lane] = array.data + (Read ? place.in : place.out) * array.width;
    }
  }
  move_lines<Read>(addresses, data);
  if (!Read && points < array.extent) clear_tail(addresses, array.extent);
}

}  // namespace arrays_detail

template <class T>
struct ReadArray {
  ArrayLines<const T> array;

  template <int Lanes>
  void operator()(Bundle<T, Lanes, Offsets>& bundle) const {
    const auto [data, width, extent, stride] = array;
    arrays_detail::move<true, T>({const_cast<T*>(data), width, extent, stride}, extent, bundle);
    for (auto& buffer : bundle) buffer.size = extent * width;
  }
};

// Buffers may be shorter than the array's lines, which then end in zeros, but not longer.
template <class T>
struct WriteArray {
  ArrayLines<T> array;

  template <int Lanes>
  void operator()(const Bundle<T, Lanes, Offsets>& bundle) const {
    const int64_t size = bundle.buffers[0].size;
    arrays_detail::move<false>(array, array.width == 2 ? size / 2 : size, bundle);
  }
};

}  // namespace jaxops::JAXOPS_ISA
