// Fetches a list of cache lines a few at a time, at the pace of some other work. A processor has
// room for only a dozen or two misses, so fetching them all at once would stall it.
#pragma once

#include "cpu/kernels/simd/simd.h"

namespace jaxops::JAXOPS_ISA {

// Loops should work on a local copy of the Prefetcher, which the compiler knows that no store
// aliases.
class Prefetcher {
 public:
  // Cache lines are fetched in pairs, so the list needs a spare entry at `end`.
  Prefetcher(const char* const* begin, const char* const* end) : next_(begin), end_(end) {}

  // Sets the pace so that the remaining cache lines are fetched while `bytes` bytes are moved.
  void spread_over(int64_t bytes) {
    if (next_ < end_) bytes_per_pair_ = 2 * bytes / (end_ - next_), bytes_until_next_ = 0;
  }

  JAXOPS_INLINE void moved(int64_t bytes) {
    for (bytes_until_next_ -= bytes; __builtin_expect(bytes_until_next_ < 0, 0);) {
      prefetch(next_[0]);
      prefetch(next_[1]);
      bytes_until_next_ += (next_ += 2) < end_ ? bytes_per_pair_ : kNever;
    }
  }

 private:
  static constexpr int64_t kNever = INT64_MAX / 2;

  const char* const* next_;
  const char* const* end_;
  int64_t bytes_per_pair_ = 0, bytes_until_next_ = kNever;
};

}  // namespace jaxops::JAXOPS_ISA
