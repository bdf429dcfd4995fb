// A lane batch is as many partitions of one length as a SIMD vector or a warp has lanes. This file
// finds them in the arrays, and moves their elements.
//
// The device supplies a class `Lanes`, which has:
//
//   kCount, Scalar                 the number of lanes, and the arrays' type
//   Rows, WideRows                 kinds of Rows, for that type and for its Wide type
//   Each<T>                        a T for each lane, indexed by the lane
//   each(body)                     calls body(lane) for the lanes that the caller holds
//   largest(each)                  returns the largest value of all lanes
//   get(element, lane), set(...)   read and write one lane of an element of either kind of Rows
//   widened(element)               converts an element of Rows to one of WideRows
//   move<Read>(starts, stride, first, count, ahead, tile)
//                                  moves each lane's samples from `first` on into the tile, or out
//                                  of it; `ahead` is where the next ones will be, relative to these
#pragma once

#include "common/filter/job.h"
#include "common/filter/sections.h"

namespace jaxops::filtering {

// The lane batches of full partitions come first, and then those of the lines' last partitions.
template <class S>
JAXOPS_HOST_DEVICE int64_t count_lane_batches(const Job<S>& job, int lanes) {
  return ceil_div(job.lines * job.partitions.count, lanes) + ceil_div(job.lines, lanes);
}

template <class Lanes>
class LaneBatch {
  using S = typename Lanes::Scalar;
  using R = typename Lanes::Rows;

 public:
  using Starts = typename Lanes::template Each<S*>;

  // Neighbouring lanes take neighbours along `inner` first, since those are adjacent in memory.
  // Spare lanes repeat the last partition, and write the same values as it does.
  JAXOPS_ARITHMETIC LaneBatch(const Job<S>& own_job, int64_t index, int own_tile_size, R own_tile)
      : job(own_job), tile_size(own_tile_size), tile(own_tile) {
    const int64_t count = job.partitions.count, inner = job.inner;
    const int64_t last_index = index - ceil_div(job.lines * count, Lanes::kCount);
    const bool is_last = last_index >= 0;
    length_ = is_last ? job.output.length - count * job.partitions.length : job.partitions.length;
    Lanes::each([&](int lane) JAXOPS_INLINED {
      if (is_last) {
        line_[lane] = smaller(last_index * Lanes::kCount + lane, job.lines - 1);
        partition_[lane] = count;
      } else {
        const int64_t i = smaller(index * Lanes::kCount + lane, job.lines * count - 1);
        line_[lane] = i / (inner * count) * inner + i % inner;
        partition_[lane] = i / inner % count;
      }
    });
    is_needed_ = !job.takes_only_unstable || keep_unstable_lines();
  }

  JAXOPS_ARITHMETIC bool is_needed() const { return is_needed_; }
  JAXOPS_ARITHMETIC int64_t tiles() const { return ceil_div(length_, tile_size); }
  JAXOPS_ARITHMETIC int64_t line(int lane) const { return line_[lane]; }

  // Returns how many partitions a sweep passes before the lane's.
  JAXOPS_ARITHMETIC int64_t position(bool backwards, int lane) const {
    return backwards ? job.partitions.count - partition_[lane] : partition_[lane];
  }

  // Copies a short array of the lane's line, such as its coefficients, into rows of either kind.
  template <class AnyRows>
  JAXOPS_ARITHMETIC void read(const FilterArray& array, AnyRows rows, int lane) const {
    fill(rows, lane, job.start(array, line_[lane]), job.stride(array), array.length);
  }

  // Sets one lane of `count` rows, and converts between the signal's type and its Wide type.
  template <class AnyRows, class T>
  JAXOPS_ARITHMETIC static void fill(AnyRows rows, int lane, const T* __restrict from,
                                     int64_t stride, int count) {
    typename AnyRows::Element* __restrict const to = rows.data;
    JAXOPS_OVERLAPPED
    for (int i = 0; i < count; ++i) {
      if constexpr (!std::is_same_v<AnyRows, R>)
        Lanes::set(AnyRows{to}[i], lane, widened(from[i * stride]));
      else if constexpr (!std::is_same_v<T, S>)
        Lanes::set(AnyRows{to}[i], lane, narrowed(from[i * stride]));
      else
        Lanes::set(AnyRows{to}[i], lane, from[i * stride]);
    }
  }

  JAXOPS_ARITHMETIC void write(R rows, const FilterArray& array, int lane) const {
    S* const to = job.start(array, line_[lane]);
    for (int i = 0; i < array.length; ++i) to[i * job.stride(array)] = Lanes::get(rows[i], lane);
  }

  // Returns where each lane's partition starts in the array.
  JAXOPS_ARITHMETIC Starts starts(const FilterArray& array) const {
    Starts result;
    Lanes::each([&](int lane) JAXOPS_INLINED {
      const int64_t first = partition_[lane] * job.partitions.length;
      result[lane] = job.start(array, line_[lane]) + first * job.stride(array);
    });
    return result;
  }

  // Moves tile number `index` from or to the array, and returns how many samples it has.
  template <bool Read>
  JAXOPS_ARITHMETIC int move(const FilterArray& array, const Starts& lines, int64_t index,
                             int direction) const {
    const int64_t first = index * tile_size, next = first + direction * tile_size;
    const int count = smaller(tile_size, length_ - first);
    const int ahead = next >= 0 && next < length_ ? next - first : 0;
    Lanes::template move<Read>(lines, job.stride(array), first, count, ahead, tile);
    return count;
  }

  const Job<S>& job;
  const int tile_size;
  const R tile;

 private:
  // Moves each lane whose line is stable to an unstable one, and returns whether there is any.
  JAXOPS_ARITHMETIC bool keep_unstable_lines() {
    Lanes::each([&](int lane) JAXOPS_INLINED {
      if (!job.is_unstable[line_[lane]]) line_[lane] = -1;
    });
    const int64_t marked = Lanes::largest(line_);
    Lanes::each([&](int lane) JAXOPS_INLINED {
      if (line_[lane] < 0) line_[lane] = marked;
    });
    return marked >= 0;
  }

  typename Lanes::template Each<int64_t> line_, partition_;
  int64_t length_;
  bool is_needed_;
};

}  // namespace jaxops::filtering
