// The tables that the line kernel needs for one length, on the device. cuda/device/fft/stages.cuh
// explains their layout.
#pragma once

#include <memory>

#include "common/math/radices.h"

namespace jaxops {

// The tables hold complex numbers of the given precision.
class FftTables {
 public:
  // From a bounded cache that all threads share; for the current device.
  static std::shared_ptr<const FftTables> get(int length, bool double_precision);

  FftTables(int length, bool double_precision);

  int64_t footprint() const { return bytes_; }

  const int length;
  const Radices radices;
  const void* twiddles;          // Of each stage, one after another.
  const void* half_twiddles;     // exp(-pi i k / length), for real transforms of twice the length.
  const uint16_t* output_slots;  // Where output k ends up.

 private:
  std::shared_ptr<char> memory_;
  int64_t bytes_;
};

}  // namespace jaxops
