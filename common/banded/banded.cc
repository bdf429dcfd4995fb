#include "common/banded/banded.h"

#include "common/base/errors.h"

namespace jaxops {
namespace {

using Array = BandedArray;

// Builds the Streams with which a sweep traverses arrays whose rows have `size` elements.
struct Traversal {
  int64_t size;
  bool is_backwards;

  // Returns one stream for each of `count` rows. The sweep reaches their first index after `lead`
  // steps.
  Streams rows(Array array, int first_row, int count, int64_t lead = 0) const {
    const int64_t step = is_backwards ? -1 : 1, start = is_backwards ? size - 1 : 0;
    return {array, count, first_row * size + start - lead * step, size, step, size, lead, 0, false};
  }

  Streams vector(Array array, int64_t columns, int64_t lead = 0) const {
    Streams streams = rows(array, 0, 1, lead);
    streams.first *= columns, streams.step *= columns;
    return streams;
  }

  // Returns streams that give, at each step, `count` entries of one matrix row (if `of_row`) or
  // column, starting `offset` entries beyond the diagonal.
  Streams entries(Array array, int diagonal_row, bool of_row, int offset, int count) const {
    Streams streams = rows(array, diagonal_row, count);
    streams.pitch = streams.step * (of_row ? 1 - size : size);
    streams.first += offset * streams.pitch;
    streams.offset = offset, streams.is_skewed = true;
    return streams;
  }
};

// Returns the sweep that solves with the triangular matrix packed in `array`, or with its
// transpose.
Sweep substitution(const Banded& problem, Array array, int upper, int width, bool transposed,
                   bool unit_diagonal) {
  const Traversal traversal{problem.size, (upper > 0) != transposed};
  return {SweepKind::kSubstitute,
          {0, width, !unit_diagonal},
          problem.size,
          {traversal.entries(array, upper, transposed, 1, width),
           traversal.rows(array, upper, !unit_diagonal),
           array == Array::kWork ? traversal.rows(array, unit_diagonal ? 0 : width + 1, 1)
                                 : traversal.vector(Array::kOther, problem.columns)},
          traversal.vector(Array::kOutput, problem.columns)};
}

Sweep cholesky_sweep(const Banded& problem) {
  const int width = problem.lower + problem.upper;
  const int64_t size = problem.size;
  const bool is_factor = problem.operation == BandedOperation::kCholesky,
             is_upper = problem.upper > 0;
  // A row of U is a column of the factor of the transposed matrix, so one algorithm serves both
  // triangles. The cotangent visits the same columns in reverse order.
  const auto columns = [&](Array array) {
    Streams streams = Traversal{size, false}.entries(array, problem.upper, is_upper, 0, width + 1);
    if (!problem.transposed) return streams;
    streams.first += size - 1 + width * streams.pitch;
    streams.step = -1, streams.pitch = -streams.pitch, streams.offset = -width;
    return streams;
  };
  Sweep sweep{is_factor            ? SweepKind::kCholesky
              : problem.transposed ? SweepKind::kCholeskyCotangent
                                   : SweepKind::kCholeskyTangent,
              {0, width, 0},
              size,
              {columns(Array::kMatrix), is_factor ? Streams{} : columns(Array::kOther)},
              columns(Array::kOutput)};
  sweep.corner = is_upper ? width * size : size, sweep.corner_pitch = is_upper ? -size : size - 1;
  return sweep;
}

std::vector<Sweep> sweeps_of(const Banded& problem, bool guards_range) {
  const int64_t size = problem.size, columns = problem.columns;
  const int width = problem.lower + problem.upper;
  const int lower = problem.transposed ? problem.upper : problem.lower;
  const Traversal forwards{size, false};
  const Streams rows =
      forwards.entries(Array::kMatrix, problem.upper, !problem.transposed, -lower, width + 1);
  switch (problem.operation) {
    case BandedOperation::kMatmul:
      return {{{}, {lower, width, 0}, size, {rows}, {}}};
    case BandedOperation::kSolve:
      return {{SweepKind::kEliminate,
               {lower, width, 1},
               size + lower,
               {rows, forwards.vector(Array::kOther, columns)},
               forwards.rows(Array::kWork, 0, width + 1 + guards_range, lower)},
              substitution(problem, Array::kWork, 0, width, true, !guards_range)};
    case BandedOperation::kLu:
      return {{SweepKind::kFactorLu,
               {lower, width, 0},
               size + lower,
               {rows},
               forwards.rows(Array::kOutput, 0, width + lower + 2, lower)}};
    case BandedOperation::kLuApply: {
      const Traversal traversal{size, problem.transposed};
      const int count = problem.lower;
      return {
          {problem.transposed ? SweepKind::kApplyLowerTransposed : SweepKind::kApplyLower,
           {count, 0, 0},
           size + count,
           {traversal.rows(Array::kMatrix, width + 1, count + 1, problem.transposed ? 0 : count),
            traversal.vector(Array::kOther, columns)},
           traversal.vector(Array::kOutput, columns, count)}};
    }
    case BandedOperation::kInverse: {
      const Traversal backwards{size, true};
      return {{SweepKind::kInvertBand,
               {lower, width, 0},
               size + lower,
               {backwards.rows(Array::kMatrix, 0, width + 1),
                backwards.rows(Array::kMatrix, width + 1, lower + 1)},
               backwards.rows(Array::kOutput, 0, width + 1, lower)}};
    }
    case BandedOperation::kTriangular:
      return {substitution(problem, Array::kMatrix, problem.upper, width, problem.transposed,
                           problem.unit_diagonal)};
    case BandedOperation::kReflect: {
      Streams sides = forwards.vector(Array::kOther, columns);
      sides.count = columns, sides.pitch = 1;
      return {{SweepKind::kReflect,
               {0, width, sides.count},
               size + width,
               {forwards.rows(Array::kMatrix, 0, width + 1), sides},
               Traversal{size + width, false}.rows(Array::kOutput, 0, problem.output_shape()[0])}};
    }
    default:
      return {cholesky_sweep(problem)};
  }
}

BandedLines lines_of(const Banded& problem) {
  BandedLines lines{1, 0, {}, {}};
  const auto add = [&](int64_t size, BandedLines::Starts strides) {
    lines.count *= size;
    if (size == 1) return;
    bool continues = lines.loops > 0;
    for (int i = 0, last = lines.loops - 1; continues && i < 3; ++i) {
      continues = strides.of[i] == lines.strides[last].of[i] * lines.sizes[last];
    }
    if (continues) return void(lines.sizes[lines.loops - 1] *= size);
    require(lines.loops < lines.kMaxLoops, "the matrix broadcasts along too many axes");
    lines.sizes[lines.loops] = size, lines.strides[lines.loops++] = strides;
  };
  using Op = BandedOperation;
  const Op operation = problem.operation;
  if (operation == Op::kSolve || operation == Op::kLuApply || operation == Op::kTriangular)
    add(problem.columns, {0, 1, 1});
  int64_t matrix = problem.matrix_rows * problem.size, output = product(problem.output_shape());
  int64_t other = operation == Op::kCholeskyTangent ? matrix : problem.size * problem.columns;
  for (size_t axis = problem.batch.size(); axis-- > 0;) {
    const int64_t size = problem.batch[axis];
    add(size, {problem.matrix_batch[axis] == 1 ? 0 : matrix, other, output});
    matrix *= problem.matrix_batch[axis], other *= size, output *= size;
  }
  return lines;
}

}  // namespace

Shape Banded::output_shape() const {
  const int64_t width = lower + upper;
  switch (operation) {
    case BandedOperation::kLu:
      return {width + lower + 2, size};
    case BandedOperation::kInverse:
    case BandedOperation::kCholesky:
    case BandedOperation::kCholeskyTangent:
      return {width + 1, size};
    case BandedOperation::kReflect:
      return {2 * width + 1 + columns, size + width};
    default:
      return {size, columns};
  }
}

BandedPlan plan_banded(const Banded& problem, bool guards_range) {
  const bool has_work = problem.operation == BandedOperation::kSolve;
  return {lines_of(problem), sweeps_of(problem, guards_range),
          has_work ? (problem.lower + problem.upper + 1 + guards_range) * problem.size : 0,
          guards_range};
}

}  // namespace jaxops
