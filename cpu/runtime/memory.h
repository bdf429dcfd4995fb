#pragma once

#include <cstdlib>
#include <memory>

#include "common/base/sizes.h"

namespace jaxops {

constexpr int64_t kCacheLine = 64;

// Asks the operating system to back a buffer with huge pages. XLA hands large outputs over as
// untouched pages, and faulting them in 4 KiB at a time costs more than filling them. It does
// nothing for small buffers, outside Linux, or if JAXOPS_HUGE_PAGES=0.
void prefer_huge_pages(void* data, int64_t bytes);
bool huge_pages_enabled();

// Whether L3 answers so quickly that prefetching from it costs more than it saves. That holds for
// AMD's, which serves a few cores, and not for one that all cores share over a mesh.
bool last_cache_is_near();
// Returns the size of the largest array that is likely to stay in L3 beside a result of the same
// size.
int64_t max_cached_array_bytes();

// Uninitialised memory, aligned to a cache line, and on huge pages if it is large. Small blocks are
// kept for the thread's next call, which would otherwise spend much of its time in malloc.
class Scratch {
 public:
  explicit Scratch(int64_t bytes);
  ~Scratch();

  template <class T = char>
  T* data() const {
    return static_cast<T*>(aligned_);
  }

 private:
  std::unique_ptr<char[]> allocation_;
  void* aligned_ = nullptr;
  bool is_small_;
};

}  // namespace jaxops
