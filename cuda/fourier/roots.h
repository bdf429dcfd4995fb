// Tables of roots of unity on the device.
#pragma once

#include <cstring>
#include <memory>
#include <vector>

#include "common/base/sizes.h"
#include "common/fourier/fft.h"
#include "common/fourier/unit_roots.h"

namespace jaxops {

template <class T>
void append(std::vector<char>& bytes, T value) {
  bytes.resize(bytes.size() + sizeof(T));
  std::memcpy(&bytes[bytes.size() - sizeof(T)], &value, sizeof(T));
}

void append_rounded(std::vector<char>& bytes, ExtendedComplex value, bool double_precision);

// Copies the bytes to new device memory. It waits for the copy on a stream of its own, so XLA's
// stream is never synchronised.
std::shared_ptr<char> upload(const std::vector<char>& bytes);

// A table on the current device, from a bounded cache that all threads share.
struct Roots {
  // Returns the table of a fused kernel's core for that transform; see common/fusion/gpu_core.h.
  static std::shared_ptr<const Roots> of_core(int64_t length, FftKind kind, bool double_precision);
  // Returns the table of exp(-2 pi i k / order), for k below `count`.
  static std::shared_ptr<const Roots> get(int64_t order, int64_t count, bool double_precision);

  std::shared_ptr<char> memory;
  int64_t bytes;

  int64_t footprint() const { return bytes; }
};

}  // namespace jaxops
