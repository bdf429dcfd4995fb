// A sweep is one pass along a banded system, from one end to the other. A stream is a sequence of
// array elements, one for each step. Each step reads one element from each input stream, updates a
// small state, and writes one element to each output stream:
//
//   diagonals  ---o------->        state        ---o------->  factor
//              ---o------->  ==>  [ . . . ]  ==>  ---o------->
//   vector     ---o------->       [ . . . ]
//
// The streams determine the direction of a sweep, and whether it sees rows or columns. They read
// zeros beyond the matrix and never touch the unused corners of its packed form, so an algorithm
// has no edge cases.
#pragma once

#include "common/math/integers.h"

namespace jaxops {

enum class BandedArray { kMatrix, kOther, kOutput, kWork };

// A group of `count` streams in one array. At step t, stream s is at element first + s * pitch + t
// * step of its line.
struct Streams {
  BandedArray array;
  int count;
  int64_t first, pitch, step;
  // At step t, the sweep is at index t - lead along a matrix of order `size`. If `is_skewed`, the
  // other matrix index of stream s's element is larger than that by offset + s.
  int64_t size, lead, offset;
  bool is_skewed;

  // Returns the steps at which the stream's element lies inside the matrix.
  JAXOPS_HOST_DEVICE Range steps(int stream) const {
    const int64_t skew = is_skewed ? offset + stream : 0;
    return {lead + larger(-skew, 0), lead + size - larger(skew, 0)};
  }
};

enum class SweepKind {
  kEliminate,
  kFactorLu,
  kApplyLower,
  kApplyLowerTransposed,
  kInvertBand,
  kSubstitute,
  kCholesky,
  kCholeskyTangent,
  kCholeskyCotangent,
  kReflect,
};

// The bounds of an algorithm's loops. Each algorithm says which of them it uses.
struct Widths {
  int lower, width, columns;
};

constexpr int kMaxSweepInputs = 3;

struct Sweep {
  SweepKind kind;
  Widths widths;
  int64_t steps;
  Streams in[kMaxSweepInputs], out;
  // The unused corner of a skewed output: stream s never writes the s elements that start at corner
  // + s * corner_pitch.
  int64_t corner = 0, corner_pitch = 0;

  JAXOPS_HOST_DEVICE int inputs() const { return in[0].count + in[1].count + in[2].count; }
};

// The loops over a problem's lines, which give where each line starts in the matrix, the other
// operand and the output.
struct BandedLines {
  static constexpr int kMaxLoops = 16;
  struct Starts {
    int64_t of[3];
  };

  int64_t count;
  int loops;
  int64_t sizes[kMaxLoops];  // The innermost loop comes first.
  Starts strides[kMaxLoops];

  JAXOPS_HOST_DEVICE Starts starts(int64_t line) const {
    Starts starts{};
    for (int loop = 0; loop < loops; ++loop) {
      const int64_t outer = loop + 1 < loops ? line / sizes[loop] : 0;
      for (int i = 0; i < 3; ++i)
        starts.of[i] += (line - outer * sizes[loop]) * strides[loop].of[i];
      line = outer;
    }
    return starts;
  }
};

}  // namespace jaxops
