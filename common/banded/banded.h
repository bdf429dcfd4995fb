// Operations on banded matrices, and their plans as sweeps.
//
// A matrix is packed as in LAPACK, but with each diagonal contiguous: A[i][j] is at row
// upper + i - j and column j. The other operand and the result are vectors [size, columns] or
// packed matrices. Each system and column of a batch is a line.
#pragma once

#include <vector>

#include "common/banded/sweep.h"
#include "common/base/sizes.h"

namespace jaxops {

enum class BandedOperation {
  kMatmul,
  kSolve,
  // Its result has the rows of U, the multipliers of each column, and the pivots' offsets.
  kLu,
  kLuApply,     // The inverse of L and of the row exchanges.
  kTriangular,  // The matrix may have further rows, as an LU has.
  kCholesky,
  kCholeskyTangent,  // Takes the factor, and a change to the matrix.
  kReflect,          // See reflection.h. Its matrix is packed by rows.
};

struct Banded {
  BandedOperation operation;
  const void *matrix, *other;
  void* output;
  Shape batch, matrix_batch;  // The matrix alone may broadcast.
  int64_t size, columns, matrix_rows;
  int lower, upper;
  bool transposed, unit_diagonal;
  bool is_complex, double_precision;

  // The last two axes of the result.
  Shape output_shape() const;
};

struct BandedPlan {
  BandedLines lines;
  std::vector<Sweep> sweeps;
  int64_t work_size = 0;  // Elements for each line.
  // Whether its steps are right for entries of any size. Otherwise they are a little faster, but a
  // reciprocal or a quotient of entries may overflow or underflow.
  bool guards_range;
};

// A product is one sweep too, whose steps may run in any order. Its lines are whole systems.
BandedPlan plan_banded(const Banded& problem, bool guards_range);

}  // namespace jaxops
