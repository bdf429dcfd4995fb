#pragma once

#include "common/math/radices.h"
#include "cuda/tuning.h"

namespace jaxops {

// What a plan is made for. The sizes are a GPU's.
struct Device {
  bool is_cuda = false;
  int64_t shared_bytes = 0;  // The most that a block may have.
  int64_t l2_bytes = 0;
  int64_t resident_chain_blocks = 0;  // How many blocks of the chain kernel run at once.

  // Whether shared memory has room for that many copies of a line of complex points.
  bool has_room_for(int64_t copies, int64_t points, int64_t real_size) const {
    return copies * (points + cuda_tuning::kMaxPaddingSlots) * 2 * real_size <= shared_bytes;
  }

  // Whether the line kernel takes a complex line of that many points.
  bool holds_line(int64_t points, int64_t real_size) const {
    return has_radices(points) && 2 * points * real_size <= cuda_tuning::kMaxLineBytes &&
           has_room_for(1, points, real_size);
  }
};

}  // namespace jaxops
