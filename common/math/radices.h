// Lists the radices of both backends, and factors a length into them for the CUDA line kernel.
// Kernels for a fixed length factor it at compile time, and the planner does so at run time.
#pragma once

#include "common/math/integers.h"

namespace jaxops {

// Expands X(radix) for each radix that has a butterfly in the kernels, largest first.
#define JAXOPS_FOR_EACH_RADIX(X) \
  X(16) X(15) X(13) X(12) X(11) X(10) X(9) X(8) X(7) X(6) X(5) X(4) X(3) X(2)

constexpr int kMaxRadix = 16, kMaxStages = 6;

struct Radices {
  int count = 0;
  int of_stage[kMaxStages] = {};

  JAXOPS_HOST_DEVICE constexpr int first() const { return count ? of_stage[0] : 1; }
  JAXOPS_HOST_DEVICE constexpr int last() const { return count ? of_stage[count - 1] : 1; }
};

JAXOPS_HOST_DEVICE constexpr bool is_radix(int value) {
#define JAXOPS_OR_IS(radix) || value == radix
  return false JAXOPS_FOR_EACH_RADIX(JAXOPS_OR_IS);
#undef JAXOPS_OR_IS
}

namespace radices_detail {

// Tries every non-increasing list of radices with product `rest` as a continuation of `chosen`, and
// keeps the best factorisation in `best`.
JAXOPS_HOST_DEVICE constexpr void search(int64_t rest, Radices chosen, Radices& best) {
  if (rest == 1) {
    const bool more_even = chosen.first() == best.first() && chosen.last() > best.last();
    if (best.count == 0 || chosen.count < best.count || more_even) best = chosen;
    return;
  }
  if (chosen.count >= (best.count ? best.count : kMaxStages)) return;
  for (int radix = chosen.count ? chosen.last() : kMaxRadix; radix > 1; --radix) {
    if (!is_radix(radix) || rest % radix != 0) continue;
    Radices longer = chosen;
    longer.of_stage[longer.count++] = radix;
    search(rest / radix, longer, best);
  }
}

}  // namespace radices_detail

// Whether `length` is a product of the radices, which is to say that it has no prime above 13.
JAXOPS_HOST_DEVICE constexpr bool has_radices(int64_t length) {
#define JAXOPS_DIVIDE_OUT(radix) \
  while (length % radix == 0) length /= radix;
  JAXOPS_FOR_EACH_RADIX(JAXOPS_DIVIDE_OUT)
#undef JAXOPS_DIVIDE_OUT
  return length == 1;
}

// Returns the fewest radices whose product is `length`. The first is as large as possible, because
// it sets how many loads a thread has in flight, and the others are as even as possible.
JAXOPS_HOST_DEVICE constexpr Radices choose_radices(int64_t length) {
  Radices best;
  radices_detail::search(length, {}, best);
  return best;
}

// Returns the radices of a fused kernel's stages. A length of 1 gets one stage, which only copies.
JAXOPS_HOST_DEVICE constexpr Radices fused_radices(int64_t length) {
  return length == 1 ? Radices{1, {1}} : choose_radices(length);
}

}  // namespace jaxops
