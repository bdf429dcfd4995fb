// The custom-call targets. Their names and attributes are stored in exported functions: add to
// them, but never rename, remove or reinterpret one. Only jaxops_fused is never exported.
#pragma once

#include <variant>

#include "common/banded/banded.h"
#include "common/filter/filter.h"
#include "common/fourier/dct.h"
#include "common/fourier/fft.h"
#include "common/fusion/program.h"
#include "common/movement/band_part.h"
#include "common/movement/diagonal.h"
#include "common/movement/order_switch.h"
#include "common/movement/transpose.h"
#include "common/signal/convolve.h"
#include "common/signal/stft.h"
#include "ffi/call.h"

namespace jaxops {

using Problem = std::variant<BandPart, Transpose, CudnnOrderSwitch, WriteDiagonals, ReadDiagonals,
                             Fft, Dct, Convolve, Stft, Banded, Filter, Fused>;

// The count of a target that takes any number of operands and results. Such a target has no spare
// result.
constexpr size_t kAnyCount = SIZE_MAX;

struct Target {
  const char* name;   // The custom call's name, without the prefix "jaxops_".
  const char* label;  // The operation's name in error messages.
  size_t operands, results;
  // Checks the call and describes it as a Problem, without reading any array's data.
  Problem (*read)(const Call& call);
  // Whether the target's plan only enqueues work, so that XLA may record it into a CUDA graph.
  bool is_capturable = true;
  // Whether a result may occupy exactly the memory of an operand. Any other overlap is staged.
  bool works_in_place = false;

  bool takes(size_t operand_count, size_t result_count) const {
    return operands == kAnyCount || (operand_count == operands && result_count == results);
  }
};

extern const Target kBandPart, kDynamicBandPart, kTriangle, kTranspose, kRelayout,
    kCudnnOrderSwitch, kTensorDiag, kTensorDiagPart, kMatrixDiag, kMatrixDiagPart, kMatrixSetDiag,
    kFft, kDct, kConvolve, kStft, kIstft, kBandedMatmul, kBandedSolve, kBandedLu, kBandedLuApply,
    kBandedInverse, kBandedReflect, kBandedTriangular, kBandedCholesky, kBandedCholeskyTangent,
    kFilter, kFilterGradient, kFused;

inline constexpr const Target* kTargets[] = {&kBandPart,
                                             &kDynamicBandPart,
                                             &kTriangle,
                                             &kTranspose,
                                             &kRelayout,
                                             &kCudnnOrderSwitch,
                                             &kTensorDiag,
                                             &kTensorDiagPart,
                                             &kMatrixDiag,
                                             &kMatrixDiagPart,
                                             &kMatrixSetDiag,
                                             &kFft,
                                             &kDct,
                                             &kConvolve,
                                             &kStft,
                                             &kIstft,
                                             &kBandedMatmul,
                                             &kBandedSolve,
                                             &kBandedLu,
                                             &kBandedLuApply,
                                             &kBandedInverse,
                                             &kBandedReflect,
                                             &kBandedTriangular,
                                             &kBandedCholesky,
                                             &kBandedCholeskyTangent,
                                             &kFilter,
                                             &kFilterGradient,
                                             &kFused};

}  // namespace jaxops
