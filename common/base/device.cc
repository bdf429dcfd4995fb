#include "common/base/device.h"

#include "common/fourier/plan.h"
#include "common/fusion/gpu_core.h"

namespace jaxops {

bool Device::holds_fused_line(int64_t length, bool is_strided, bool is_real,
                              int64_t real_size) const {
  // The CPU takes strided lines one to a vector lane, and longer ones would leave its cache.
  if (!is_cuda) return length <= (is_strided ? 8192 : int64_t{1} << 28);
  const int64_t point_bytes = 2 * real_size, points = core_length_of(length, is_real);
  if (points * point_bytes > cuda_tuning::kMaxLineBytes) return false;
  if (is_strided && length > cuda_tuning::kMaxStridedLength) return false;
  // A GPU's block takes enough strided lines at once to use the whole of each memory sector, or
  // half of it for a chirp.
  const GpuCore core = gpu_core_of(length, is_real ? FftKind::kRealToHalf : FftKind::kComplex);
  const int64_t lines = is_strided ? kSectorBytes / point_bytes / (core.is_chirp() ? 2 : 1) : 1;
  return core.padded * point_bytes <= cuda_tuning::kMaxLineBytes &&
         has_room_for(lines, core.padded, real_size);
}

}  // namespace jaxops
