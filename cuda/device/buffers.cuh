// A plan outlives the buffers of any one call, so it names them by role. Each launch passes the
// kernel the pointers that have those roles this time.
#pragma once

#include "common/math/integers.h"

namespace jaxops {

// The roles of a call's buffers. If it has one operand, kOperand and kLastOperand are the same.
enum class Buffer { kOperand, kLastOperand, kResult, kWork };
constexpr int kBufferCount = 4;

struct Address {
  Buffer buffer;
  int64_t offset = 0;  // The offset is in bytes.

  JAXOPS_HOST_DEVICE Address operator+(int64_t bytes) const { return {buffer, offset + bytes}; }
};

struct Buffers {
  char* pointers[kBufferCount];

  JAXOPS_HOST_DEVICE char* operator[](Buffer buffer) const {
    return pointers[static_cast<int>(buffer)];
  }
  JAXOPS_HOST_DEVICE char* operator[](Address address) const {
    return (*this)[address.buffer] + address.offset;
  }
};

}  // namespace jaxops
