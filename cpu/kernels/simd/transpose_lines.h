// Moves contiguous lines from or to vectors in which each has a lane, by transposes in registers.
#pragma once

#include "cpu/kernels/simd/simd.h"
#include "cpu/runtime/memory.h"

namespace jaxops::JAXOPS_ISA {

// Transposes the square whose rows are the vectors at from(i), and stores its columns at to(i). All
// loads from one row are close together in time, since rows at a critical stride evict each other.
template <class T, int Lanes, class From, class To>
JAXOPS_INLINE void move_square(From&& from, To&& to, const T* to_prefetch) {
  constexpr int kSide = kNarrowLanes<T>, kBlocks = Lanes / kSide;
  using V = Vector<T, Lanes * sizeof(T)>;
  V blocks[kBlocks][kSide];
#pragma GCC unroll 16
  for (int k = 0; k < Lanes; ++k) {
    const int i = k / kBlocks, block = k % kBlocks;
    blocks[block][i] = load_subvectors<V>(
        [&](int subvector) { return from(subvector * kSide + i) + block * kSide; });
    if (k * sizeof(V) % kCacheLine == 0) prefetch(to_prefetch + k * Lanes);
  }
#pragma GCC unroll 4
  for (int block = 0; block < kBlocks; ++block) {
    transpose_subvectors(blocks[block]);
#pragma GCC unroll 4
    for (int i = 0; i < kSide; ++i) store(to(block * kSide + i), blocks[block][i]);
  }
}

// Moves one subvector of each line, which starts at line(i), to the vectors at vector(i) if `Read`,
// and back otherwise.
template <bool Read, class T, int Lanes, class Line, class Held>
JAXOPS_INLINE void move_subvectors(Line&& line, Held&& vector, const T* to_prefetch) {
  constexpr int kSide = kNarrowLanes<T>;
  using V = Vector<T, Lanes * sizeof(T)>;
  const auto parts_of = [&](int i) {
    return [&, i](int subvector) { return line(subvector * kSide + i); };
  };
  V block[kSide];
  // Unless this loop is unrolled, GCC turns it into a memcpy, which takes the block through the
  // stack.
#pragma GCC unroll 4
  for (int i = 0; i < kSide; ++i) {
    block[i] = Read ? load_subvectors<V>(parts_of(i)) : load<V>(vector(i));
    if (i * sizeof(V) % kCacheLine == 0) prefetch(to_prefetch + i * Lanes);
  }
  transpose_subvectors(block);
#pragma GCC unroll 4
  for (int i = 0; i < kSide; ++i) {
    Read ? store(vector(i), block[i]) : store_subvectors(block[i], parts_of(i));
  }
}

// Moves `count` real numbers of each line, which must fill at least a subvector. held(at, i) is the
// address of the vector for real number at + i. Whole squares come first, because a store of a
// vector costs little more than one of a subvector. The memory at `next` is prefetched at the same
// pace, since a burst of prefetches would stall.
template <bool Read, class T, int Lanes, class Held>
JAXOPS_INLINE void transpose_lines(T* const (&lines)[Lanes], int64_t count, Held&& held,
                                   const T* next) {
  int64_t at = 0;
  const auto line = [&](int i) { return lines[i] + at; };
  const auto vector = [&](int i) -> T* { return held(at, i); };
  for (; at + Lanes <= count; at += Lanes) {
    Read ? move_square<T, Lanes>(line, vector, next + at * Lanes)
         : move_square<T, Lanes>(vector, line, next + at * Lanes);
  }
  for (; at < count; at += kNarrowLanes<T>) {
    at = smaller(at, count - kNarrowLanes<T>);
    move_subvectors<Read, T, Lanes>(line, vector, next + at * Lanes);
  }
}

}  // namespace jaxops::JAXOPS_ISA
