// A map runs as a list of actions, each of which does one instruction to a block of vectors. The
// block is long enough to repay the call, and short enough for all its values to stay in L1.
//
// The lanes of a vector are either one point of several lines, as in a bundle, or several points
// of one line. Arithmetic is the same for both, and only the places of loads and stores differ.
// Either way they are in the order of cores/points.h.
#pragma once

#include "common/fusion/program.h"
#include "cpu/kernels/cores/mixed_radix/points.h"

namespace jaxops::JAXOPS_ISA {

// Where a value lies in a worker's memory, counted in vectors.
struct Storage {
  int64_t offset = 0;
  int64_t stride = 0;   // Within a block. It is 0 if the value is the same all along the line.
  int64_t advance = 0;  // For each point before the block. It is 0 unless the home is a buffer.
};

// How the points in a vector's lanes lie in an array.
enum class Spread {
  kAdjacent,
  kShared,  // They are all the same point.
  kRows,    // Each is followed by the next point of its line.
  kScattered
};

// What a load or store reaches for the lines at hand. Distances count bytes.
template <class T>
struct Place {
  char* start;
  int64_t step;   // Between points.
  int64_t ahead;  // From a point to one that is worth prefetching.
  Spread spread;
  int64_t offsets[kLanes<T>];  // Of the points in a vector, in their own order.
};

template <class T>
struct Block {
  Vector<T>* memory;
  const Place<T>* places;
  int64_t first, vectors;
  int64_t pace;  // The points that a vector covers along the line.
  int64_t last;  // Where the map's last vector starts, which may overlap the one before.

  int64_t point(int64_t vector) const { return smaller(first + vector * pace, last); }
};

template <class T>
struct MicroOp {
  using Run = void (*)(const MicroOp&, const Block<T>&);

  Run run;
  Storage in[kMaxInputs], out[kMaxOutputs];
  int place;
};

// A value's vectors in one block.
template <class T>
struct Vectors {
  Vector<T>* data;
  int64_t stride;

  Vectors(const Storage& storage, const Block<T>& block)
      : data(block.memory + storage.offset + block.first * storage.advance),
        stride(storage.stride) {}

  Vector<T>& operator[](int64_t i) const { return data[i * stride]; }
};

template <class T>
JAXOPS_INLINE Vector<T> splat(T value) {
  // Subtracting zero keeps the sign of a zero, which adding it would not.
  return value - Vector<T>{};
}

// For any instruction but a constant, a load or a store.
template <class T>
typename MicroOp<T>::Run arithmetic_micro_op(Opcode opcode);

template <class T>
typename MicroOp<T>::Run copy_micro_op();

template <class T>
typename MicroOp<T>::Run move_micro_op(Opcode opcode, Scalar scalar);

}  // namespace jaxops::JAXOPS_ISA
