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

  // The length of the longest transform that a fused kernel keeps on the chip. A strided line lies
  // along any axis but the last. A packed line is real, and held as half as many complex points.
  int64_t longest_fused_line(bool is_strided, bool is_packed, int64_t real_size) const {
    // The CPU takes strided lines one to a vector lane, and longer ones would leave its cache.
    if (!is_cuda) return is_strided ? 8192 : int64_t{1} << 28;
    const int64_t point_bytes = 2 * real_size, per_point = is_packed ? 2 : 1;
    // A GPU's block takes enough strided lines at once to use the whole of each memory sector.
    const int64_t lines = is_strided ? kSectorBytes / point_bytes : 1;
    const int64_t room = shared_bytes / (lines * point_bytes) - cuda_tuning::kMaxPaddingSlots;
    const int64_t most = is_strided ? cuda_tuning::kMaxStridedLength
                                    : cuda_tuning::kMaxLineBytes / point_bytes * per_point;
    return smaller(most, room * per_point);
  }
};

}  // namespace jaxops
