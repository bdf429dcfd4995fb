// The lines that a worker holds at once, and how they lie in its cache.
//
// Each line has its own lane in a buffer of vectors, so an algorithm written for one line works on
// all of them, with no shuffles. A complex point takes two vectors. For lines a to d:
//
//   data[0]  | a0.re b0.re c0.re d0.re |
//   data[1]  | a0.im b0.im c0.im d0.im |
//   data[2]  | a1.re b1.re c1.re d1.re |
//
// A bundle is one such buffer, or several where reading more lines at once suits main memory.
#pragma once

#include <type_traits>

#include "cpu/kernels/simd/simd.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {

// One real number of each of `Lanes` lines.
template <class T, int Lanes>
using LineVector = std::conditional_t<Lanes == 1, T, Vector<T, Lanes * sizeof(T)>>;

// Each precision and number of lanes that a pass may have, for the files that compile them all.
#define JAXOPS_FOR_EACH_BUFFER(X) \
  X(float, 1) X(double, 1) X(float, kLanes<float>) X(double, kLanes<double>)

// Vectors that may be used before the start of a buffer or of the workspace, and after its end.
constexpr int64_t kGuardVectors = 2;

// A `Place` is what the geometry knows about a line, such as its offsets in the arrays.
template <class T, int Lanes, class Place>
struct Buffer {
  using Real = T;
  using V = LineVector<T, Lanes>;

  V* data;
  int64_t size;        // In vectors.
  int64_t first_line;  // The number of lane 0's line. Lanes past a pass's last line repeat it.
  Place places[Lanes];
};

template <class T, int Lanes, class Place>
struct LaneBatch {
  int count;
  bool has_next;  // Otherwise the lines that follow may be in another worker's cache.
  Buffer<T, Lanes, Place> buffers[cpu_tuning::kMaxLaneBatchBuffers];

  auto* begin() { return buffers; }
  auto* end() { return buffers + count; }
  const auto* begin() const { return buffers; }
  const auto* end() const { return buffers + count; }
};

}  // namespace jaxops::JAXOPS_ISA
