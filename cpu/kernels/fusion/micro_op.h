// The interpreter runs a pointwise loop as a list of micro-ops, each of which applies one
// instruction to a block of vectors. A block is long enough to repay the call, and short enough for
// all its values to stay in L1.
//
// The lanes of a vector hold either one point of several lines, as in a lane batch, or several
// points of one line. Arithmetic is the same for both, and only the addresses of loads and stores
// differ. In both cases the lanes are in the order of cores/mixed_radix/points.h.
#pragma once

#include "common/fusion/program.h"
#include "cpu/kernels/cores/mixed_radix/points.h"

namespace jaxops::JAXOPS_ISA {

// A kernel's integers are as wide as its real numbers, and lie in the same vectors as their bits.
template <class T>
using IntegerOf = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

// The location of a value in a worker's memory. All three fields count vectors.
struct Storage {
  int64_t offset = 0;
  // The distance between a block's vectors, or 0 if the value is the same all along the line.
  int64_t stride = 0;
  // How far the block's start moves for each earlier point. It is 0 unless the value lies in a
  // buffer.
  int64_t advance = 0;
};

// Describes how the points in a vector's lanes lie in an array.
enum class Spread {
  kAdjacent,
  kReversed,  // The points are adjacent, in descending order.
  kShared,    // All lanes have the same point.
  kRows,      // Each lane's point is followed in memory by the next point of its line.
  kScattered
};

// The addresses that one load or store accesses for the current lines. Distances count bytes.
template <class T>
struct Place {
  char* start;
  int64_t index;  // The `index` instruction has this first value in place of `start`.
  int64_t step;   // The distance between the points of a line.
  int64_t ahead;  // The distance from a point to one that is worth prefetching.
  Range array;    // The offsets from `start` at which the array begins and ends, for a gather.
  Spread spread;
  // The offset of each of a vector's points, in the points' order and not the lanes'.
  int64_t offsets[kLanes<T>];
};

template <class T>
struct Block {
  Vector<T>* memory;
  const Place<T>* places;
  int64_t first, vectors;
  int64_t pace;  // The number of points that one vector covers along the line.
  // The point at which the loop's last vector starts. That vector may overlap the one before.
  int64_t last;

  int64_t point(int64_t vector) const { return smaller(first + vector * pace, last); }
};

template <class T>
struct MicroOp {
  using Run = void (*)(const MicroOp&, const Block<T>&);

  Run run;
  Storage in[kMaxInputs], out[kMaxOutputs];
  int place;
};

// Gives access to the vectors of one value in one block.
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

// Returns the function that runs `opcode`, or null for a constant, an index, a load or a store.
template <class T>
typename MicroOp<T>::Run arithmetic_micro_op(Opcode opcode);

template <class T>
typename MicroOp<T>::Run copy_micro_op();

// Returns the function for an index, or for a load or a store on an array of `scalar`.
template <class T>
typename MicroOp<T>::Run move_micro_op(Opcode opcode, Scalar scalar);

}  // namespace jaxops::JAXOPS_ISA
