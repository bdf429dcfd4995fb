#pragma once

#include <cstdlib>
#include <memory>

#include "common/base/sizes.h"

namespace jaxops {

constexpr int64_t kCacheLine = 64;

// XLA hands large outputs over as untouched pages, and faulting them in 4 KiB at a time costs
// more than filling them. Does nothing for small buffers, off Linux, or if JAXOPS_HUGE_PAGES=0.
void prefer_huge_pages(void* data, int64_t bytes);
bool huge_pages_enabled();

// Uninitialised memory, aligned to a cache line, and on huge pages if it is large.
class Scratch {
 public:
  explicit Scratch(int64_t bytes);

  template <class T = char>
  T* data() const {
    return static_cast<T*>(aligned_);
  }

 private:
  std::unique_ptr<char[]> allocation_;
  void* aligned_ = nullptr;
};

}  // namespace jaxops
