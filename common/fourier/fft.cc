#include "common/fourier/fft.h"

#include <algorithm>

namespace jaxops {

int64_t Fft::leading_batch() const {
  const int64_t first = *std::min_element(axes.begin(), axes.end());
  return product(Shape(in_shape.begin(), in_shape.begin() + first));
}

Fft Fft::slice(Range slices) const {
  const int64_t first = *std::min_element(axes.begin(), axes.end()), count = leading_batch();
  Fft part = *this;
  part.input = static_cast<const char*>(input) + slices.begin * (input_bytes() / count);
  part.output = static_cast<char*>(output) + slices.begin * (output_bytes() / count);
  for (int64_t axis = 0; axis < first; ++axis) {
    part.in_shape[axis] = part.out_shape[axis] = axis == 0 ? slices.end - slices.begin : 1;
  }
  return part;
}

}  // namespace jaxops
