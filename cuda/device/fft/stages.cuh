// How a line lies in shared memory while it is transformed, and how its twiddles lie in their
// table.
//
// The transform is decimation in frequency, in place: a butterfly reads and writes the same slots,
// so one barrier separates two stages. The first stage splits a line into as many independent parts
// as its radix. With a length of 64 and a first radix of 16, the slots are
//
//   | 0 1 2 3 . | 4 5 6 7 . | 8 9 10 11 . | ...     (. is padding)
//
// The odd pitch between parts lets neighbouring threads take neighbouring parts in all later
// stages, with no bank conflicts.
#pragma once

#include "common/math/radices.h"

namespace jaxops {

JAXOPS_HOST_DEVICE constexpr int part_pitch_of(int part_length) { return part_length | 1; }

// Returns the number of slots that a line takes, with the padding between its parts.
JAXOPS_HOST_DEVICE constexpr int line_slots_of(int length, int first_radix) {
  return first_radix * part_pitch_of(length / first_radix);
}

// A stage's twiddles are stored in groups of 32 butterflies, so that a warp's loads coalesce, and
// one thread's twiddles lie at constant offsets from each other.
constexpr int kTwiddleGroup = 32;
JAXOPS_HOST_DEVICE constexpr int twiddle_count(int radix, int sub_length) {
  return sub_length == 1 ? 0 : (radix - 1) * round_up(sub_length, kTwiddleGroup);
}
JAXOPS_HOST_DEVICE constexpr unsigned twiddle_index(int radix, unsigned offset, int output) {
  return (offset / kTwiddleGroup * (radix - 1) + output - 1) * kTwiddleGroup +
         offset % kTwiddleGroup;
}

struct StageLayout {
  int radix;
  int sub_length;  // The length of the transforms that are left to do after this stage.
  int stride;      // The distance between a butterfly's slots.
  // The number of parts that the line is stored in: 1 for the first stage, and afterwards the first
  // radix.
  int parts;
  int twiddle_offset;
};

JAXOPS_HOST_DEVICE constexpr StageLayout stage_layout(int length, const Radices& radices,
                                                      int index) {
  int sub_length = length, twiddle_offset = 0;
  for (int stage = 0; stage < index; ++stage) {
    sub_length /= radices.of_stage[stage];
    twiddle_offset += twiddle_count(radices.of_stage[stage], sub_length);
  }
  const int radix = radices.of_stage[index];
  sub_length /= radix;
  return {radix, sub_length, index == 0 ? part_pitch_of(sub_length) : sub_length,
          index == 0 ? 1 : radices.first(), twiddle_offset};
}

}  // namespace jaxops
