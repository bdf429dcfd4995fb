// Finds where a worker's current lines lie in each array. `Lines` is 1 or the number of lanes.
#pragma once

#include <optional>

#include "cpu/kernels/fusion/loop_plan.h"
#include "cpu/runtime/memory.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {

template <class T, int Lines>
class HeldLines {
 public:
  // If `lines` has fewer than `Lines` lines, the last is repeated. `has_next` says whether to
  // prefetch the lines that follow.
  HeldLines(const Shape& batch, Range lines, bool has_next) : has_next_(has_next) {
    const int rank = batch.size();
    int64_t index[kMaxBatchRank];
    for (int64_t axis = rank, rest = lines.begin; axis-- > 0; rest /= batch[axis]) {
      first_[axis] = index[axis] = rest % batch[axis];
      std::fill_n(indices_[axis], Lines, index[axis]);
    }
    are_consecutive_ =
        rank > 0 && index[rank - 1] + Lines <= batch.back() && lines.begin + Lines <= lines.end;
    if (are_consecutive_) {
      for (int lane = 0; lane < Lines; ++lane) indices_[rank - 1][lane] += lane;
      return;
    }
    for (int lane = 1; lane < Lines; ++lane) {
      for (int axis = rank; lines.begin + lane < lines.end && axis-- > 0;) {
        if (++index[axis] < batch[axis]) break;
        index[axis] = 0;
      }
      for (int axis = 0; axis < rank; ++axis) indices_[axis][lane] = index[axis];
    }
  }

  // Moves on to one of the section's repeats. `is_last` says that no other follows it.
  void start_repeat(int64_t repeat, bool is_last) { repeat_ = repeat, is_last_repeat_ = is_last; }

  // Sets `place` to the addresses of `operand` for these lines. `array` is where the array or
  // buffer starts, and `count` is the number of points in the loop.
  void locate(const MemoryOperand& operand, char* array, int64_t count, Place<T>& place) const {
    const Addresses& access = operand.access;
    const int64_t bytes = operand.scalar_bytes, point = access.width * bytes;
    const int64_t first = access.line_offset(first_) * bytes, step = access.step * bytes;
    const int64_t to_next_line = access.last_stride() * bytes;
    const int64_t repeated = repeat_ * access.repeat_stride * bytes;
    const int64_t start = access.offset * bytes + repeated + first;
    place.start = array + start;
    place.array = {-start, operand.array_size * bytes - start};
    place.step = step;
    place.ahead = 0;
    bool prefetches = has_next_;
    if constexpr (Lines == 1) {
      const bool is_long = count >= kLanes<T>;
      place.spread = step == 0                   ? Spread::kShared
                     : step == point && is_long  ? Spread::kAdjacent
                     : step == -point && is_long ? Spread::kReversed
                                                 : Spread::kScattered;
      prefetches &= count * point <= cpu_tuning::kMaxPrefetchedRowBytes;
      if (prefetches) place.ahead = to_next_line;
      for (int lane = 0; lane < kLanes<T> && place.spread != Spread::kAdjacent; ++lane)
        place.offsets[lane] = smaller(lane, count - 1) * step;
    } else {
      const std::optional<int64_t> apart = find_distances(access, bytes, place.offsets);
      const bool are_adjacent = apart == point;
      place.spread = are_adjacent      ? Spread::kAdjacent
                     : apart == -point ? Spread::kReversed
                     : apart == 0      ? Spread::kShared
                     : step == point   ? Spread::kRows
                                       : Spread::kScattered;
      if (prefetches) place.ahead = place.offsets[Lines - 1] + to_next_line;
      // Each of the components that lie interleaved prefetches another part of the next lines.
      if (prefetches && place.spread == Spread::kScattered && to_next_line > point)
        place.ahead += access.offset * bytes % to_next_line * (Lines - 1);
      // A vector of adjacent points may straddle cache lines. The last of those is prefetched,
      // since it is the one that has not been fetched yet.
      if (prefetches && are_adjacent)
        place.ahead = larger(place.ahead, kCacheLine) + kCacheLine - sizeof(T);
    }
    if (prefetches && access.repeat_stride != 0)
      place.ahead = is_last_repeat_ ? place.ahead - repeated : access.repeat_stride * bytes;
  }

  // Sets `place` to the values of an `index` instruction for these lines.
  void locate_index(const Addresses& index, int64_t count, Place<T>& place) const {
    place.index = index.offset + repeat_ * index.repeat_stride + index.line_offset(first_);
    place.step = index.step;
    if constexpr (Lines == 1) {
      for (int lane = 0; lane < kLanes<T>; ++lane)
        place.offsets[lane] = smaller(lane, count - 1) * index.step;
    } else {
      find_distances(index, 1, place.offsets);
    }
  }

 private:
  // Sets `distances` to each line's distance from the first, times `unit`. Returns the distance
  // between neighbours, if that is the same for all.
  JAXOPS_INLINE std::optional<int64_t> find_distances(const Addresses& access, int64_t unit,
                                                      int64_t (&distances)[Lines]) const {
    bool is_affine = are_consecutive_ && !access.strides.empty();
    int64_t apart = is_affine ? access.strides.back() : 0;
    for (const Break& at : access.breaks) {
      if (at.axis + 1 < int64_t(access.strides.size())) continue;
      if (at.first <= first_[at.axis])
        apart += at.stride;
      else
        is_affine &= at.first >= first_[at.axis] + Lines;
    }
    if (is_affine || access.strides.empty()) {
      for (int lane = 0; lane < Lines; ++lane) distances[lane] = lane * (apart * unit);
      return apart * unit;
    }
    find_offsets(access, distances);
    const int64_t first = distances[0];
    apart = distances[1] - first;
    int64_t uneven = 0;
#pragma GCC unroll 1
    for (int lane = 0; lane < Lines; ++lane) {
      uneven |= distances[lane] - first - lane * apart;
      distances[lane] = (distances[lane] - first) * unit;
    }
    return uneven ? std::nullopt : std::optional(apart * unit);
  }

  // Computes Addresses::line_offset for all lines, in loops that the compiler vectorises.
  JAXOPS_INLINE void find_offsets(const Addresses& access, int64_t (&offsets)[Lines]) const {
    std::fill_n(offsets, Lines, 0);
    for (size_t axis = 0; axis < access.strides.size(); ++axis) {
      const int64_t stride = access.strides[axis];
#pragma GCC unroll 1
      for (int lane = 0; lane < Lines; ++lane) offsets[lane] += indices_[axis][lane] * stride;
    }
    for (const auto [axis, first, offset, stride] : access.breaks) {
#pragma GCC unroll 1
      for (int lane = 0; lane < Lines; ++lane) {
        const int64_t index = indices_[axis][lane];
        offsets[lane] += index < first ? 0 : offset + index * stride;
      }
    }
  }

  bool has_next_, is_last_repeat_ = true;
  bool are_consecutive_;  // Whether the lines follow each other along the batch's last axis.
  int64_t repeat_ = 0;
  int64_t first_[kMaxBatchRank];           // The first line's index along each batch axis.
  int64_t indices_[kMaxBatchRank][Lines];  // Each line's index along each batch axis.
};

}  // namespace jaxops::JAXOPS_ISA
