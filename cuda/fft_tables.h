// The stages of one length of the shared-memory FFT, and their tables on the device.
//
// The transform is decimation in frequency, in place: a stage reads and writes the same slots, so
// one barrier separates stages. The first stage splits a line into `radices[0]` independent parts.
// An odd pitch between those parts lets neighbouring threads take neighbouring parts ever after,
// with no bank conflicts.
#pragma once

#include <memory>
#include <vector>

#include "common/sizes.h"

namespace jaxops {

class FftTables {
 public:
  // From a bounded cache that all threads share; for the current device.
  static std::shared_ptr<const FftTables> get(int length, bool double_precision);

  FftTables(int length, bool double_precision);

  int64_t footprint() const { return bytes_; }

  std::vector<int> radices;
  int part_length, part_pitch;
  // Complex. For each stage, the factor of output q >= 1 of the butterfly at offset t within its
  // span is at [(q - 1) * span + t].
  std::vector<const void*> twiddles;
  const void* half_twiddles;  // exp(-pi i k / length), for real transforms of twice the length.
  const uint16_t* slots;      // Where output k ends up.

 private:
  std::shared_ptr<char> memory_;
  int64_t bytes_;
};

}  // namespace jaxops
