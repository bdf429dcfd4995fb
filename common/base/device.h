// The one description of the device that code is planned for. The C++ planners read it directly,
// and the compiler in Python through the CPU module's `Device`, so both have the same limits.
#pragma once

#include "common/math/radices.h"
#include "cuda/tuning.h"

namespace jaxops {

// A default Device is the CPU. The sizes describe a GPU, and are 0 for the CPU.
struct Device {
  bool is_cuda = false;
  int64_t shared_bytes = 0;  // The most shared memory that a block may have.
  int64_t l2_bytes = 0;
  int64_t resident_chain_blocks = 0;  // How many blocks of the chain kernel run at once.

  // Whether shared memory has room for that many copies of a line of complex points.
  bool has_room_for(int64_t copies, int64_t points, int64_t real_size) const {
    return copies * (points + cuda_tuning::kMaxPaddingSlots) * 2 * real_size <= shared_bytes;
  }

  // Whether the GPU's plain line kernel takes a complex line of that many points.
  bool holds_line(int64_t points, int64_t real_size) const {
    return has_radices(points) && 2 * points * real_size <= cuda_tuning::kMaxLineBytes &&
           has_room_for(1, points, real_size);
  }

  // Whether a fused kernel keeps a transform of that length on the chip. A strided line lies along
  // any axis but the last.
  bool holds_fused_line(int64_t length, bool is_strided, bool is_real, int64_t real_size) const;
};

}  // namespace jaxops
