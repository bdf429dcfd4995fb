#pragma once

#include <vector>

#include "common/base/sizes.h"

namespace jaxops {

// The butterflies of the CUDA shared-memory kernel, largest first.
#define JAXOPS_FOR_EACH_RADIX(X) \
  X(16) X(15) X(13) X(12) X(11) X(10) X(9) X(8) X(7) X(6) X(5) X(4) X(3) X(2)

constexpr int kMaxStages = 6;

// Whether `length` is a product of those radices.
bool has_radices(int64_t length);

// The fewest radices whose product is `length`. The first is as large as can be, because it sets
// how many loads a thread has in flight, and the others are as even as can be.
std::vector<int> choose_radices(int64_t length);

}  // namespace jaxops
