// A lane batch is the set of lines that a worker holds in its cache at once.
//
// Each line has its own lane in a buffer of vectors, so an algorithm written for one line works on
// all of them, with no shuffles. A complex point takes two vectors. For lines a to d:
//
//   data[0]  | a0.re b0.re c0.re d0.re |
//   data[1]  | a0.im b0.im c0.im d0.im |
//   data[2]  | a1.re b1.re c1.re d1.re |
//
// A lane batch has one such buffer, or several where reading more lines at once suits main memory.
#pragma once

#include <type_traits>

#include "cpu/kernels/simd/simd.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {

// A LineVector holds one real number from each of `Lanes` lines.
template <class T, int Lanes>
using LineVector = std::conditional_t<Lanes == 1, T, Vector<T, Lanes * sizeof(T)>>;

// Expands X(T, Lanes) for each precision and number of lanes that a pass may have, for explicit
// instantiations.
#define JAXOPS_FOR_EACH_BUFFER(X) \
  X(float, 1) X(double, 1) X(float, kLanes<float>) X(double, kLanes<double>)

// This many vectors may be accessed before the start of a buffer or of the workspace, and after its
// end.
constexpr int64_t kGuardVectors = 2;

// A buffer of `Lanes` lines. A `Place` is what the geometry knows about one line, such as its
// offsets in the arrays.
template <class T, int Lanes, class Place>
struct Buffer {
  using Real = T;
  using V = LineVector<T, Lanes>;

  V* data;
  int64_t size;  // The number of vectors in use.
  // The number of lane 0's line. Lanes past a pass's last line repeat that line.
  int64_t first_line;
  Place places[Lanes];
};

template <class T, int Lanes, class Place>
struct LaneBatch {
  int count;
  // Whether to prefetch the lines that follow. If not, they may be in another worker's cache.
  bool has_next;
  Buffer<T, Lanes, Place> buffers[cpu_tuning::kMaxLaneBatchBuffers];

  auto* begin() { return buffers; }
  auto* end() { return buffers + count; }
  const auto* begin() const { return buffers; }
  const auto* end() const { return buffers + count; }
};

}  // namespace jaxops::JAXOPS_ISA
