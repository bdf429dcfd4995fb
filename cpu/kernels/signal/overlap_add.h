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

  // Once for each buffer, in any order and on any thread. It has a frame in each lane, and
  // `windows` the window of each. Without them it is a fused kernel's, in the order of
  // cores/points.h.
  void add(int64_t first_line, const Vector<T>* points, const T* const* windows = nullptr) const;

  void finish(const Threads& threads) const;

 private:
  Framing framing_;
  T* output_;
  int64_t groups_;
  Scratch carries_;
};

}  // namespace jaxops::JAXOPS_ISA
