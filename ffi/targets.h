// The custom-call targets. Their names and attributes are stored in exported functions: add to
// them, but never rename, remove or reinterpret one.
#pragma once

#include <variant>

#include "common/fourier/dct.h"
#include "common/fourier/fft.h"
#include "common/movement/band_part.h"
#include "common/movement/diagonal.h"
#include "common/movement/order_switch.h"
#include "common/movement/transpose.h"
#include "common/signal/convolve.h"
#include "ffi/call.h"

namespace jaxops {

using Problem = std::variant<BandPart, Transpose, CudnnOrderSwitch, WriteDiagonals, ReadDiagonals,
                             Fft, Dct, Convolve>;

struct Target {
  const char* name;   // After "jaxops_".
  const char* label;  // What errors call it.
  size_t operands, results;
  // Checks the call and describes it. Reads no array's data.
  Problem (*read)(const Call& call);
  // Whether its plan only enqueues work, so that XLA may record it into a CUDA graph.
  bool is_capturable = true;
};

extern const Target kBandPart, kDynamicBandPart, kTriangle, kTranspose, kRelayout,
    kCudnnOrderSwitch, kTensorDiag, kTensorDiagPart, kMatrixDiag, kMatrixDiagPart, kMatrixSetDiag,
    kFft, kDct, kConvolve;

inline constexpr const Target* kTargets[] = {
    &kBandPart,   &kDynamicBandPart,  &kTriangle,      &kTranspose,
    &kRelayout,   &kCudnnOrderSwitch, &kTensorDiag,    &kTensorDiagPart,
    &kMatrixDiag, &kMatrixDiagPart,   &kMatrixSetDiag, &kFft,
    &kDct,        &kConvolve};

}  // namespace jaxops
