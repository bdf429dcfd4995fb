// The tables that the line kernel needs for one length, on the device. cuda/device/fft/stages.cuh
// explains their layout.
#pragma once

#include <memory>

#include "common/math/radices.h"

namespace jaxops {

// The tables hold complex numbers of the given precision.
class FftTables {
 public:
  // Returns the tables for the current device, from a bounded cache that all threads share.
  static std::shared_ptr<const FftTables> get(int length, bool double_precision);

  FftTables(int length, bool double_precision);

  int64_t footprint() const { return bytes_; }

  const int length;
  const Radices radices;
  const void* twiddles;          // The stages' twiddles, one stage after another.
  const void* half_twiddles;     // exp(-pi i k / length), for real transforms of twice the length.
  const uint16_t* output_slots;  // The slot in which each output of the transform ends up.

 private:
  std::shared_ptr<char> memory_;
  int64_t bytes_;
};

}  // namespace jaxops
