// Finds a thread's place in an array from its number. A GPU has no instruction that divides
// integers, so every divisor is turned into a multiplication and a shift when the plan is made.
#pragma once

#include "common/math/integers.h"

namespace jaxops {

// The most nested loops that the batch of a transform or a convolution may have. The Python layer's
// limits follow from this number.
constexpr int kMaxBatchAxes = 16;

template <class Index>
struct UnsignedOf {
  using type = uint64_t;
};
template <>
struct UnsignedOf<int32_t> {
  using type = uint32_t;
};

// Divides non-negative int32_t or int64_t values.
template <class Index>
class Divisor {
 public:
  struct Result {
    Index quotient, remainder;
  };

  Divisor() = default;
  JAXOPS_HOST_DEVICE explicit Divisor(int64_t divisor)
      : value_(static_cast<Index>(divisor)), multiplier_(0), shift_(ceil_log2(divisor)) {
    // The multiplier is the fractional part of 2^shift / divisor, rounded up. This finds it by long
    // division.
    int64_t rest = (int64_t{1} << shift_) - divisor;
    for (unsigned bit = 0; bit < 8 * sizeof(Index); ++bit) {
      multiplier_ = 2 * multiplier_ + (2 * rest >= divisor);
      rest = 2 * rest % divisor;
    }
    ++multiplier_;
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
  using Unsigned = typename UnsignedOf<Index>::type;

  Index value_ = 1;
  Unsigned multiplier_ = 1;
  int shift_ = 0;
};

// A Divisor whose value is known at compile time.
template <int Value>
struct FixedDivisor {
  __device__ constexpr int value() const { return Value; }
  __device__ Divisor<int32_t>::Result divide(unsigned dividend) const {
    return {static_cast<int>(dividend / Value), static_cast<int>(dividend % Value)};
  }
};

__device__ inline Offsets operator+(Offsets a, Offsets b) { return {a.in + b.in, a.out + b.out}; }
__device__ inline Offsets operator*(Offsets a, int64_t times) {
  return {a.in * times, a.out * times};
}

// A nest of loops, innermost first. It maps an iteration's number to an offset in one array, or to
// Offsets in two.
template <class Index, int Capacity, class Offset = Offsets>
struct LoopNest {
  struct Level {
    Divisor<Index> size;
    Offset stride = {};
  };

  int rank = 0;
  Level levels[Capacity];

  __device__ Offset at(Index iteration) const {
    Offset offset = {};
    int level = 0;
#pragma unroll 1
    for (; level + 1 < rank; ++level) {
      const auto [quotient, remainder] = levels[level].size.divide(iteration);
      offset = offset + levels[level].stride * remainder;
      iteration = quotient;
    }
    return offset + levels[level].stride * iteration;
  }
};

// Where each line of a batch begins in one array.
template <class Index>
using LineOrigins = LoopNest<Index, kMaxBatchAxes, int64_t>;

}  // namespace jaxops
