// A sweep takes a line from one end to the other. Each step reads one element of each of some
// streams, changes a small state, and writes one element of each of some others:
//
//   diagonals  ---o------->        state        ---o------->  factor
//              ---o------->  ==>  [ . . . ]  ==>  ---o------->
//   vector     ---o------->       [ . . . ]
//
// Streams say which way a sweep runs, and whether it sees rows or columns. They read zeros beyond a
// matrix and never touch the unused corners of its packing. So an algorithm has no edge cases.
#pragma once

#include "common/math/integers.h"

namespace jaxops {

enum class BandedArray { kMatrix, kOther, kOutput, kWork };

// At step t, stream s is at element first + s * pitch + t * step of its line.
struct Streams {
  BandedArray array;
  int count;
  int64_t first, pitch, step;
  // The sweep is at index t - lead of `size`. If `is_skewed`, the element's other index in the
  // matrix is larger by offset + s.
  int64_t size, lead, offset;
  bool is_skewed;

  // The steps at which the stream has an element.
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
  kSubstitute,
  kCholesky,
  kCholeskyTangent,
  kCholeskyCotangent,
  kReflect,
};

// What an algorithm's loops run over. Each algorithm says which of them it uses.
struct Widths {
  int lower, width, columns;
};

constexpr int kMaxSweepInputs = 3;

struct Sweep {
  SweepKind kind;
  Widths widths;
  int64_t steps;
  Streams in[kMaxSweepInputs], out;
  // If the output is skewed, stream s skips s elements from corner + s * corner_pitch on.
  int64_t corner = 0, corner_pitch = 0;

  JAXOPS_HOST_DEVICE int inputs() const { return in[0].count + in[1].count + in[2].count; }
};

// Where each line starts in the matrix, the other operand and the output.
struct BandedLines {
  static constexpr int kMaxLoops = 16;
  struct Starts {
    int64_t of[3];
  };

  int64_t count;
  int loops;
  int64_t sizes[kMaxLoops];  // From the innermost loop outwards.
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
