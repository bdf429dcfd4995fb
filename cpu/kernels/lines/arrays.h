// Reads and writes whole lines of an array, at the offsets that a LoopGeometry gives.
#pragma once

#include "cpu/kernels/lines/lane_batch.h"
#include "cpu/kernels/lines/move_lines.h"

namespace jaxops::JAXOPS_ISA {

template <class T>
struct ArrayLines {
  T* data;
  int width;       // The real numbers in a point: 1 for real points and 2 for complex ones.
  int64_t extent;  // The number of points in a line.
  int64_t stride;  // The distance between a line's points, in elements.
};

namespace arrays_detail {

// Moves the first `points` of each line between the array and the lane batch. A write also zeroes
// the rest of each line's extent.
template <bool Read, class T, int Lanes>
JAXOPS_INLINE void move(const ArrayLines<T> array, int64_t points,
                        const LaneBatch<T, Lanes, Offsets>& lane_batch) {
  LineAddresses<T, Lanes> addresses;
  addresses.buffers = lane_batch.count;
  addresses.width = array.width;
  addresses.points = points;
  addresses.stride = array.stride * array.width;
  addresses.has_next = lane_batch.has_next;
  T* data[cpu_tuning::kMaxLaneBatchBuffers];
  for (int i = 0; i < addresses.buffers; ++i) {
    data[i] = reinterpret_cast<T*>(lane_batch.buffers[i].data);
    for (int lane = 0; lane < Lanes; ++lane) {
      const Offsets& place = lane_batch.buffers[i].places[lane];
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
  void operator()(LaneBatch<T, Lanes, Offsets>& lane_batch) const {
    const auto [data, width, extent, stride] = array;
    arrays_detail::move<true, T>({const_cast<T*>(data), width, extent, stride}, extent, lane_batch);
    for (auto& buffer : lane_batch) buffer.size = extent * width;
  }
};

// The write of a Store. Buffers may be shorter than the array's lines, which then end in zeros, but
// not longer.
template <class T>
struct WriteArray {
  ArrayLines<T> array;

  template <int Lanes>
  void operator()(const LaneBatch<T, Lanes, Offsets>& lane_batch) const {
    const int64_t size = lane_batch.buffers[0].size;
    arrays_detail::move<false>(array, array.width == 2 ? size / 2 : size, lane_batch);
  }
};

}  // namespace jaxops::JAXOPS_ISA
