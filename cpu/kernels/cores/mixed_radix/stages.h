// The kernels of a transform with one line in each lane. A stage of radix R runs butterflies of R
// legs, each of which is loaded once, stays in registers and is stored once. A prime above 13 has
// too many legs for that, and its butterfly is a product with a matrix.
#pragma once

#include "cpu/kernels/cores/mixed_radix/points.h"

namespace jaxops::JAXOPS_ISA {

// Where one side of a stage lies. Distances count real numbers.
template <class T>
struct StageSide {
  T* data;
  int64_t leg;   // Between the legs of a butterfly.
  int64_t step;  // Between the points of a line.
  // A point spans several vectors of lines. The last starts here, and may overlap the one before.
  int64_t last_vector;
  int64_t ahead = 0;  // Where the next lines lie, which are prefetched if they are interleaved.
  int64_t pitch = 0;  // Between the rows of a squad.
};

// Rows q and columns j of the matrix run from 1 to radix / 2, and hold exp(-2 pi i q j / radix).
template <class T>
struct PrimeMatrix {
  int radix;
  const Complex<T>* roots;
};

// Cuts each of `groups` transforms into R shorter ones of `span` points: butterflies, and then
// twiddles. It writes points with their parts apart, and may do so in place.
template <class T>
struct TwiddledStage {
  StageSide<const T> in;
  T* out;
  int64_t out_leg, width, span, groups;
  const Complex<T>* twiddles;
  PrimeMatrix<T> matrix;
};

// Finishes `count` transforms of R points, scales them, and starts the i-th at point positions[i].
template <class T>
struct LastStage {
  StageSide<const T> in;
  StageSide<T> out;
  T* origin;  // Of point 0, which is apart from the others if they run backwards.
  int64_t width, count;
  const int32_t* positions;
  T scale;
  PrimeMatrix<T> matrix;
};

// The indices are the layout of the input, and then of the output. Only the output of a last stage
// whose input is apart can be in a squad.
template <class T>
struct StageKernels {
  void (*twiddled[2])(const TwiddledStage<T>&);
  void (*last[2][3])(const LastStage<T>&);
};

// `radix` is 1, one of those in common/math/radices.h, or a prime up to cpu_tuning::kMaxStagePrime.
template <class T>
StageKernels<T> stage_kernels(int radix);

}  // namespace jaxops::JAXOPS_ISA
