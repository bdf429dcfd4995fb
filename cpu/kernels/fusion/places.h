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
    are_in_one_run_ = rank_ > 0 && indices_[0][rank_ - 1] + Lines <= batch.back();
    for (int lane = 1; lane < Lines && !are_in_one_run_; ++lane) {
      bool carries = first + lane < lines.end;
      for (int axis = rank_; axis-- > 0;) {
        const int64_t index = indices_[lane - 1][axis] + carries;
        carries = index == batch[axis];
        indices_[lane][axis] = carries ? 0 : index;
      }
    }
  }

  // Sets `place` to the addresses of `operand` for these lines. `array` is where the array or
  // buffer starts, and `count` is the number of points in the loop.
  void locate(const MemoryOperand& operand, char* array, int64_t count, Place<T>& place) const {
    const Addresses& access = operand.access;
    const int64_t bytes = operand.scalar_bytes, point = access.width * bytes;
    const int64_t first = offset_of(0, access) * bytes, step = access.step * bytes;
    const int64_t to_next_line = access.strides.empty() ? 0 : access.strides.back() * bytes;
    place.start = array + access.offset * bytes + first;
    place.step = step;
    place.ahead = 0;
    if constexpr (Lines == 1) {
      place.spread = step == 0                             ? Spread::kShared
                     : step == point && count >= kLanes<T> ? Spread::kAdjacent
                                                           : Spread::kScattered;
      if (has_next_ && count * point <= cpu_tuning::kMaxPrefetchedRowBytes)
        place.ahead = to_next_line;
      if (place.spread == Spread::kAdjacent) return;
      for (int lane = 0; lane < kLanes<T>; ++lane)
        place.offsets[lane] = smaller(lane, count - 1) * step;
    } else {
      bool are_adjacent = true, are_shared = true;
      for (int lane = 0; lane < Lines; ++lane) {
        place.offsets[lane] =
            are_in_one_run_ ? lane * to_next_line : offset_of(lane, access) * bytes - first;
        are_adjacent &= place.offsets[lane] == lane * point;
        are_shared &= place.offsets[lane] == 0;
      }
      place.spread = are_adjacent    ? Spread::kAdjacent
                     : are_shared    ? Spread::kShared
                     : step == point ? Spread::kRows
                                     : Spread::kScattered;
      if (!has_next_) return;
      place.ahead = place.offsets[Lines - 1] + to_next_line;
      // A vector of adjacent points may straddle cache lines. The last of those is prefetched,
      // since it is the one that has not been fetched yet.
      if (are_adjacent) place.ahead = larger(place.ahead, kCacheLine) + kCacheLine - sizeof(T);
    }
  }

  // Sets `place` to the values of an `index` instruction for these lines.
  void locate_index(const Addresses& index, int64_t count, Place<T>& place) const {
    const int64_t first = offset_of(0, index);
    place.index = index.offset + first;
    place.step = index.step;
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      place.offsets[lane] = Lines == 1        ? smaller(lane, count - 1) * index.step
                            : are_in_one_run_ ? lane * index.strides.back()
                                              : offset_of(lane % Lines, index) - first;
    }
  }

 private:
  int64_t offset_of(int lane, const Addresses& access) const {
    int64_t offset = 0;
    for (size_t axis = 0; axis < access.strides.size(); ++axis) {
      offset += indices_[lane][axis] * access.strides[axis];
    }
    return offset;
  }

  int rank_;
  bool has_next_;
  // Whether the lines are consecutive along the batch's last axis. If so, only lane 0's indices are
  // set.
  bool are_in_one_run_;
  int64_t indices_[Lines][kMaxBatchRank];
};

}  // namespace jaxops::JAXOPS_ISA
