#pragma once

#include "common/fourier/fft.h"

namespace jaxops {

// Factors on the first and the last point of a line.
struct Edges {
  double first, last;
};

// SciPy's unnormalised transform of one type, between two sets of edge factors on every axis.
struct DctKind {
  int type;
  bool sine;
  Edges in_edges, out_edges;
};

struct Dct {
  Fft layout;  // Of kind kRealToReal.
  DctKind kind;
};

}  // namespace jaxops
