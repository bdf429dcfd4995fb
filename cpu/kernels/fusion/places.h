// Finds where a worker's current lines lie in each array. `Lines` is 1 or the number of lanes.
#pragma once

#include "cpu/kernels/fusion/loop_plan.h"
#include "cpu/runtime/memory.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {

template <class T, int Lines>
class HeldLines {
 public:
  // If `lines` has fewer than `Lines` lines, the last is repeated. `has_next` says whether to
  // prefetch the lines that follow.
  HeldLines(const Shape& batch, Range lines, bool has_next)
      : rank_(batch.size()), has_next_(has_next) {
    const int64_t first = lines.begin;
    for (int64_t axis = rank_, rest = first; axis-- > 0; rest /= batch[axis]) {
      indices_[0][axis] = rest % batch[axis];
    }
    are_in_one_run_ =
        rank_ > 0 && indices_[0][rank_ - 1] + Lines <= batch.back() && first + Lines <= lines.end;
    for (int lane = 1; lane < Lines && !are_in_one_run_; ++lane) {
      bool carries = first + lane < lines.end;
      for (int axis = rank_; axis-- > 0;) {
        const int64_t index = indices_[lane - 1][axis] + carries;
        carries = index == batch[axis];
        indices_[lane][axis] = carries ? 0 : index;
      }
    }
  }

  // Moves on to one of the section's repeats. `is_last` says that no other follows it.
  void start_repeat(int64_t repeat, bool is_last) { repeat_ = repeat, is_last_repeat_ = is_last; }

  // Sets `place` to the addresses of `operand` for these lines. `array` is where the array or
  // buffer starts, and `count` is the number of points in the loop.
  void locate(const MemoryOperand& operand, char* array, int64_t count, Place<T>& place) const {
    const Addresses& access = operand.access;
    const int64_t bytes = operand.scalar_bytes, point = access.width * bytes;
    const int64_t first = offset_of(0, access) * bytes, step = access.step * bytes;
    const int64_t to_next_line = access.last_stride() * bytes;
    const int64_t repeated = repeat_ * access.repeat_stride * bytes;
    place.start = array + access.offset * bytes + repeated + first;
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
      const bool is_regular = are_in_one_run_ && access.breaks.empty();
      bool are_adjacent = true, are_reversed = true, are_shared = true;
      for (int lane = 0; lane < Lines; ++lane) {
        place.offsets[lane] =
            is_regular ? lane * to_next_line : offset_of(lane, access) * bytes - first;
        are_adjacent &= place.offsets[lane] == lane * point;
        are_reversed &= place.offsets[lane] == -lane * point;
        are_shared &= place.offsets[lane] == 0;
      }
      place.spread = are_adjacent    ? Spread::kAdjacent
                     : are_reversed  ? Spread::kReversed
                     : are_shared    ? Spread::kShared
                     : step == point ? Spread::kRows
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
    const int64_t first = offset_of(0, index);
    place.index = index.offset + repeat_ * index.repeat_stride + first;
    place.step = index.step;
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      place.offsets[lane] =
          Lines == 1 ? smaller(lane, count - 1) * index.step : offset_of(lane, index) - first;
    }
  }

 private:
  int64_t offset_of(int lane, const Addresses& access) const {
    if (lane == 0 || !are_in_one_run_) return access.line_offset(indices_[lane % Lines]);
    int64_t index[kMaxBatchRank];
    std::copy_n(indices_[0], rank_, index);
    index[rank_ - 1] += lane;
    return access.line_offset(index);
  }

  int rank_;
  bool has_next_, is_last_repeat_ = true;
  int64_t repeat_ = 0;
  // Whether the lines are consecutive along the batch's last axis. If so, only lane 0's indices are
  // set.
  bool are_in_one_run_;
  int64_t indices_[Lines][kMaxBatchRank];
};

}  // namespace jaxops::JAXOPS_ISA
