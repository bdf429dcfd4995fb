// Adds frames up into signals, a buffer at a time. common/math/framing.h has the method.
#pragma once

#include "common/math/framing.h"
#include "cpu/kernels/simd/simd.h"
#include "cpu/runtime/memory.h"
#include "cpu/runtime/threads.h"

namespace jaxops::JAXOPS_ISA {

template <class T>
class OverlapAdd {
 public:
  OverlapAdd(const Framing& framing, T* output);

  // Adds a buffer that has one frame in each lane. Call it once for each buffer, in any order and
  // on any thread. `windows` has the window of each lane. A fused kernel passes no windows, and its
  // lanes are in the order of cores/mixed_radix/points.h.
  void add(int64_t first_line, const Vector<T>* points, const T* const* windows = nullptr) const;

  void finish(const Threads& threads) const;

 private:
  Framing framing_;
  T* output_;
  int64_t groups_;
  Scratch carries_;
};

}  // namespace jaxops::JAXOPS_ISA
