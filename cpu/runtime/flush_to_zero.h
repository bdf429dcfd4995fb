#pragma once

namespace jaxops {

// While this lives, a thread with gradual underflow flushes subnormal results to zero instead. That
// holds only on x86, where they can take a hundred times as long as other results.
class FlushToZero {
 public:
  FlushToZero();
  ~FlushToZero();
  FlushToZero(const FlushToZero&) = delete;
  FlushToZero& operator=(const FlushToZero&) = delete;

  // Whether any result has underflowed or overflowed since this was made, or since `clear_flags`.
  bool has_left_range() const;
  void clear_flags();
};

}  // namespace jaxops
