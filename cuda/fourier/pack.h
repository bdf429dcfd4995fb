// The passes around cuFFT, for the layouts and hooks that it does not have.
#pragma once

#include "cuda/runtime/kernels.h"

namespace jaxops {

// Copies the input of `pass` into dense lines whose axes have the given `extents`: cropped or
// padded, promoted, and, for a half spectrum, weighted and made Hermitian.
void pack_lines(const FftPass& pass, const Shape& extents, double scale, const PassData& data,
                const Stream& stream);

// Copies such lines to the output of `pass`: weighted, cropped or padded, and real if it is.
void unpack_lines(const FftPass& pass, const Shape& extents, double scale, const PassData& data,
                  const Stream& stream);

// Scales `count` complex numbers.
void scale_in_place(void* data, int64_t count, double scale, bool double_precision,
                    const Stream& stream);

}  // namespace jaxops
