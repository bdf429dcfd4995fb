// The steps that any Load or Store may be made of. A step changes one buffer while it is in cache,
// and does not touch its data if there is nothing to do. Sizes count vectors.
#pragma once

#include "cpu/kernels/lines/lane_batch.h"

namespace jaxops::JAXOPS_ISA {

// Returns one step that runs any number of steps in order.
template <class... Steps>
auto in_order(Steps... steps) {
  return [=]([[maybe_unused]] auto& buffer) { (steps(buffer), ...); };
}

template <class Step>
auto only_if(bool wanted, Step step) {
  return [=](auto& buffer) {
    if (wanted) step(buffer);
  };
}

// The read for a Load whose steps produce all the data themselves.
struct ReadNothing {
  template <class LaneBatch>
  void operator()(LaneBatch& lane_batch) const {
    for (auto& buffer : lane_batch) buffer.size = 0;
  }
};

// A step that appends zeros up to `size`.
struct Pad {
  int64_t size;

  template <class Buffer>
  void operator()(Buffer& buffer) const {
    if (buffer.size >= size) return;
    std::memset(buffer.data + buffer.size, 0, (size - buffer.size) * sizeof(*buffer.data));
    buffer.size = size;
  }
};

// A step that drops everything past `size`.
struct Crop {
  int64_t size;

  template <class Buffer>
  void operator()(Buffer& buffer) const {
    buffer.size = smaller(buffer.size, size);
  }
};

struct Scale {
  double factor;

  template <class Buffer>
  void operator()(Buffer& buffer) const {
    if (factor != 1) multiply(buffer.data, buffer.size, static_cast<typename Buffer::Real>(factor));
  }

  template <class V, class T>
  [[gnu::noinline]] static void multiply(V* data, int64_t size, T factor) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < size; ++i) data[i] *= factor;
  }
};

// A step that gives real points an imaginary part of zero.
struct PromoteToComplex {
  template <class Buffer>
  void operator()(Buffer& buffer) const {
    auto* const data = buffer.data;
    for (int64_t i = buffer.size; i-- > 0;) {
      data[2 * i] = data[i];
      data[2 * i + 1] = typename Buffer::V{};
    }
    buffer.size *= 2;
  }
};

struct KeepRealPart {
  template <class Buffer>
  void operator()(Buffer& buffer) const {
    auto* const data = buffer.data;
    const int64_t points = buffer.size /= 2;
    for (int64_t i = 0; i < points; ++i) data[i] = data[2 * i];
  }
};

}  // namespace jaxops::JAXOPS_ISA
