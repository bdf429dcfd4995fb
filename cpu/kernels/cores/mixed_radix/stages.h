// The stage kernels of a transform with one line in each lane. A stage of radix R runs butterflies
// of R legs (inputs and outputs), each of which is loaded once, stays in registers and is stored
// once. A prime above 13 has too many legs for that, and its butterfly is a product with a matrix.
#pragma once

#include "cpu/kernels/cores/mixed_radix/points.h"

namespace jaxops::JAXOPS_ISA {

// The addresses of a stage's input or output. Distances count real numbers.
template <class T>
struct StageSide {
  T* data;
  int64_t leg;   // The distance between the legs of a butterfly.
  int64_t step;  // The distance between the points of a line.
  // The offset of the last vector of lines at each point. That vector may overlap the one before.
  int64_t last_vector;
  int64_t ahead = 0;  // The offset of the next lines, which are prefetched if they are interleaved.
  int64_t pitch = 0;  // The distance between packed rows.
};

// A quarter of a prime radix's DFT matrix. Rows q and columns j run from 1 to radix / 2, and hold
// exp(-2 pi i q j / radix).
template <class T>
struct PrimeMatrix {
  int radix;
  const Complex<T>* roots;
};

// The arguments of any stage but the last. It cuts each of `groups` transforms into R shorter ones
// of `span` points, by butterflies and then twiddles. It writes planar points, and may do so in
// place.
template <class T>
struct TwiddledStage {
  StageSide<const T> in;
  T* out;
  int64_t out_leg, width, span, groups;
  const Complex<T>* twiddles;
  PrimeMatrix<T> matrix;
};

// The arguments of the last stage. It finishes `count` transforms of R points, scales them, and
// writes the i-th from point positions[i] on.
template <class T>
struct LastStage {
  StageSide<const T> in;
  StageSide<T> out;
  T* origin;  // The address of point 0, which is not next to the others if they run backwards.
  int64_t width, count;
  const int32_t* positions;
  T scale;
  PrimeMatrix<T> matrix;
};

// The kernels of one radix, indexed by the Layout of the input and then by that of the output. Only
// a last stage with planar input can write packed rows.
template <class T>
struct StageKernels {
  void (*twiddled[2])(const TwiddledStage<T>&);
  void (*last[2][3])(const LastStage<T>&);
};

// Returns the kernels for `radix`, which is 1, one of those in common/math/radices.h, or a prime up
// to cpu_tuning::kMaxStagePrime.
template <class T>
StageKernels<T> stage_kernels(int radix);

}  // namespace jaxops::JAXOPS_ISA
