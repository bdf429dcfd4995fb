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
  // LU factorisation. The result holds the rows of U, the multipliers of each column, and the
  // pivots' offsets.
  kLu,
  kLuApply,  // Applies the row exchanges and the inverse of L to a vector.
  // From the result of kLu, the packed band of the inverse with `lower` and `upper` exchanged. Its
  // corners may hold anything.
  kInverse,
  // A triangular solve. The packed matrix may have extra rows, as the result of kLu has.
  kTriangular,
  kCholesky,
  // The derivative of kCholesky, whose operands are the factor and a tangent of the matrix.
  kCholeskyTangent,
  kReflect,  // Householder triangularisation (see reflection.h) of a matrix that is packed by rows.
};

struct Banded {
  BandedOperation operation;
  const void *matrix, *other;
  void* output;
  Shape batch, matrix_batch;  // Only the matrix may broadcast over the batch.
  int64_t size, columns, matrix_rows;
  int lower, upper;
  bool transposed, unit_diagonal;
  bool is_complex, double_precision;

  // Returns the sizes of the last two axes of the result.
  Shape output_shape() const;

  // Whether the matrix operand is a result of kLu.
  bool reads_lu() const {
    return operation == BandedOperation::kLuApply || operation == BandedOperation::kInverse;
  }
};

struct BandedPlan {
  BandedLines lines;
  std::vector<Sweep> sweeps;
  int64_t work_size = 0;  // The elements of workspace that each line needs.
  // Whether the sweeps scale their divisors, which makes them correct for entries of any magnitude.
  // Without that they are a little faster, but a reciprocal or a quotient of entries may overflow
  // or underflow.
  bool guards_range;
};

// Plans the problem as a list of sweeps. A matrix product is also described as one sweep, but its
// steps may run in any order, and each of its lines is a whole system with all its columns.
BandedPlan plan_banded(const Banded& problem, bool guards_range);

}  // namespace jaxops
