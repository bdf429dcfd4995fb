#pragma once

namespace jaxops {

// While a FlushToZero exists, a thread with gradual underflow flushes subnormal results to zero
// instead. It flushes only on x86, where such results can take a hundred times as long as others.
class FlushToZero {
 public:
  FlushToZero();
  ~FlushToZero();
  FlushToZero(const FlushToZero&) = delete;
  FlushToZero& operator=(const FlushToZero&) = delete;

  // Whether any result has underflowed or overflowed since construction, or since `clear_flags`.
  bool has_left_range() const;
  void clear_flags();
};

}  // namespace jaxops
