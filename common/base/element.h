#pragma once

#include <cstdint>

#include "common/base/errors.h"

namespace jaxops {

struct Bits128 {
  uint64_t low, high;
};

// Calls `body` with a value of an opaque type of `size` bytes. Data movement needs no more of a
// dtype than that, and so never alters a bit.
template <class Widest = Bits128, class Body>
void with_element_type(int64_t size, Body&& body) {
  switch (size) {
    case 1:
      return body(uint8_t{});
    case 2:
      return body(uint16_t{});
    case 4:
      return body(uint32_t{});
    case 8:
      return body(uint64_t{});
    default:
      require(size == 16, "elements must have 1, 2, 4, 8 or 16 bytes, got ", size);
      return body(Widest{});
  }
}

}  // namespace jaxops
