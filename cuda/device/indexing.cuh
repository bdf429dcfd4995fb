#pragma once

#include <type_traits>
#include <vector>

#include "common/base/errors.h"
#include "common/base/sizes.h"

namespace jaxops {

// The loops of a transform's or convolution's batch. The Python layer's limits follow from it.
constexpr int kMaxBatchAxes = 16;

constexpr int ceil_log2(int64_t value) {
  int shift = 0;
  while ((int64_t{1} << shift) < value) ++shift;
  return shift;
}

// Division of non-negative int32_t or int64_t values by a multiplication and a shift.
template <class Index>
class Divisor {
 public:
  struct Result {
    Index quotient, remainder;
  };

  Divisor() = default;
  explicit Divisor(int64_t divisor) : value_(static_cast<Index>(divisor)) {
    shift_ = ceil_log2(divisor);
    const unsigned __int128 excess = (int64_t{1} << shift_) - divisor;
    multiplier_ = static_cast<Unsigned>((excess << (8 * sizeof(Index))) / divisor + 1);
  }

  JAXOPS_HOST_DEVICE Index value() const { return value_; }

  __device__ Result divide(Index dividend) const {
    Unsigned high;
    if constexpr (sizeof(Index) == 4) {
      high = __umulhi(dividend, multiplier_);
    } else {
      high = __umul64hi(dividend, multiplier_);
    }
    const Index quotient = (high + dividend) >> shift_;
    return {quotient, dividend - quotient * value_};
  }

 private:
  using Unsigned = std::make_unsigned_t<Index>;

  Index value_ = 1;
  Unsigned multiplier_ = 1;
  int shift_ = 0;
};

// Nested loops as a kernel parameter: from a turn's number to its offsets.
template <class Index, int Capacity>
class LoopNest {
 public:
  LoopNest() = default;
  explicit LoopNest(const std::vector<Loop>& loops) {
    require(loops.size() <= Capacity, "at most ", Capacity, " axes may stay unmerged, got ",
            loops.size());
    for (const Loop& loop : loops) {
      levels_[rank_++] = {Divisor<Index>(loop.size), loop.in_stride, loop.out_stride};
    }
  }

  __device__ Offsets at(Index turn) const {
    Offsets offsets{0, 0};
    int level = 0;
#pragma unroll 1
    for (; level + 1 < rank_; ++level) {
      const auto [quotient, remainder] = levels_[level].size.divide(turn);
      offsets.in += remainder * levels_[level].in_stride;
      offsets.out += remainder * levels_[level].out_stride;
      turn = quotient;
    }
    return {offsets.in + turn * levels_[level].in_stride,
            offsets.out + turn * levels_[level].out_stride};
  }

 private:
  struct Level {
    Divisor<Index> size;
    int64_t in_stride = 0, out_stride = 0;
  };

  int rank_ = 0;
  Level levels_[Capacity];
};

}  // namespace jaxops
