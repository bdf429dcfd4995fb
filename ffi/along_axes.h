// The shape checks that the Fourier, cosine and sine targets share.
#pragma once

#include "common/fourier/fft.h"
#include "ffi/checks.h"

namespace jaxops {

inline void check_shapes(const Fft& fft) {
  require(fft.in_shape.size() == fft.out_shape.size(),
          "operand and result must have one rank, got ", Shown{fft.in_shape}, " and ",
          Shown{fft.out_shape});
  require(!fft.axes.empty() && fft.axes.size() == fft.lengths.size(),
          "needs one length for each of one or more axes, got axes ", Shown{fft.axes},
          " and lengths ", Shown{fft.lengths});
  require_distinct_axes(fft.axes, fft.in_shape.size());
  Shape batch = fft.in_shape;
  for (size_t i = 0; i < fft.axes.size(); ++i) {
    require(fft.lengths[i] > 0, "lengths must be positive, got ", Shown{fft.lengths});
    batch[fft.axes[i]] = fft.out_shape[fft.axes[i]];
  }
  require(batch == fft.out_shape, "operand and result must agree on the batch axes, got ",
          Shown{fft.in_shape}, " and ", Shown{fft.out_shape});
  require(product(fft.in_shape) > 0 || product(fft.out_shape) == 0,
          "an empty operand cannot fill a result of shape ", Shown{fft.out_shape});
}

}  // namespace jaxops
