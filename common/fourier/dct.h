#pragma once

#include "common/fourier/fft.h"

namespace jaxops {

// The factors that multiply the first and the last point of a line.
struct Edges {
  double first, last;
};

// Describes SciPy's unnormalised cosine or sine transform of one type. Along each axis, the input
// is first multiplied by `in_edges`, and the result by `out_edges`.
struct DctKind {
  int type;
  bool sine;
  Edges in_edges, out_edges;
};

struct Dct {
  Fft layout;  // The arrays, axes and scale, as an Fft of kind kRealToReal.
  DctKind kind;
};

}  // namespace jaxops
