#pragma once

#include "common/base/sizes.h"

namespace jaxops {

// A GPU reads and writes memory in sectors, four to a cache line.
constexpr int kSectorBytes = 32, kCacheLineBytes = 128;

// What a plan is made for. The sizes are a GPU's.
struct Device {
  bool is_cuda = false;
  int64_t shared_bytes = 0;  // The most that a block may have.
  int64_t l2_bytes = 0, multiprocessors = 0;

  // Whether shared memory has room for a line of that many complex points.
  bool holds_line(int64_t points, int64_t real_size) const {
    // Longer lines leave no room for a second block. Padding against bank conflicts comes on top.
    constexpr int64_t kMaxLineBytes = 64 << 10, kMaxPaddingBytes = 256;
    return 2 * points * real_size <= smaller(kMaxLineBytes, shared_bytes - kMaxPaddingBytes);
  }
};

}  // namespace jaxops
