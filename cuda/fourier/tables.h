// The stages of one length of the shared-memory FFT, and their tables on the device.
//
// The transform is decimation in frequency, in place: a stage reads and writes the same slots, so
// one barrier separates stages. The first stage splits a line into `radices[0]` independent parts.
// An odd pitch between those parts lets neighbouring threads take neighbouring parts ever after,
// with no bank conflicts.
#pragma once

#include <memory>
#include <vector>

#include "common/base/sizes.h"

namespace jaxops {

constexpr int part_pitch_of(int part_length) { return part_length | 1; }

// A stage's twiddles come in groups of 32 butterflies, so that a warp's loads coalesce and those of
// one thread lie at constant offsets.
constexpr int kTwiddleGroup = 32;
constexpr int twiddle_count(int radix, int span) {
  return span == 1 ? 0 : (radix - 1) * round_up(span, kTwiddleGroup);
}
constexpr unsigned twiddle_index(int radix, unsigned offset, int output) {
  return (offset / kTwiddleGroup * (radix - 1) + output - 1) * kTwiddleGroup +
         offset % kTwiddleGroup;
}

// The tables hold complex numbers of the given precision.
class FftTables {
 public:
  // From a bounded cache that all threads share; for the current device.
  static std::shared_ptr<const FftTables> get(int length, bool double_precision);

  FftTables(int length, bool double_precision);

  int first_radix() const { return radices.empty() ? 1 : radices[0]; }
  int64_t footprint() const { return bytes_; }

  const int length;
  const std::vector<int> radices;
  const void* twiddles;       // Of each stage in turn.
  const void* half_twiddles;  // exp(-pi i k / length), for real transforms of twice the length.
  const uint16_t* slots;      // Where output k ends up.

 private:
  std::shared_ptr<char> memory_;
  int64_t bytes_;
};

}  // namespace jaxops
