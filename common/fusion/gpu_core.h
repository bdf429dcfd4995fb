// Picks the core of cuda/device/fft/fused_cores.cuh for a transform in a fused kernel, and
// makes its table.
#pragma once

#include <string>
#include <vector>

#include "common/fourier/fft.h"
#include "common/fourier/unit_roots.h"
#include "common/math/radices.h"

namespace jaxops {

struct GpuCore {
  int length;
  int inputs, outputs;  // A chirp may take or give only the first points of the line.
  int padded;  // The points that a line holds on the chip, which exceed `length` for a chirp.
  int prime;   // The factor that is left to a matrix product, or 1.
  Radices radices;
  double cost;  // The time for each point of the line. Its unit is the time of one stage.

  bool is_chirp() const { return padded > length; }
  int threads() const;  // The threads that a line needs.
  int slots() const;
  // Whether the last stage can hand its results to a pointwise loop.
  bool finishes_in_registers() const { return prime == 1 && radices.count > 1; }

  std::string type_name() const;
  std::vector<ExtendedComplex> table() const;
};

// No GPU holds a longer line.
constexpr int64_t kMaxGpuCoreLength = 1 << 16;

// Returns the fastest core for a transform whose length is at most kMaxGpuCoreLength.
GpuCore gpu_core_of(int64_t length, FftKind kind);

// Returns the twiddles of those stages, as cuda/device/fft/stages.cuh lays them out.
std::vector<ExtendedComplex> stage_twiddles(int length, const Radices& radices);

}  // namespace jaxops
