#include "ffi/checks.h"
#include "ffi/targets.h"

namespace jaxops {
namespace {

using Op = BandedOperation;

// The largest bandwidth of a factor or solve. A sweep's state has about twice its square in
// elements, and is indexed in 32 bits.
constexpr int64_t kMaxWidth = 1 << 14;

template <Op Operation>
Problem read_banded(const Call& call) {
  const Array &matrix = call.operands.front(), &other = call.operands.back(),
              &out = call.results[0];
  const auto [matrix_batch, rows, size] = matrices_of(matrix);
  const auto [batch, other_rows, other_columns] = matrices_of(other);
  require(matrix.type == other.type && matrix.type == out.type, "buffers must have one dtype, got ",
          matrix.type, ", ", other.type, " and ", out.type);
  bool broadcasts = matrix_batch.size() == batch.size();
  for (size_t i = 0; broadcasts && i < batch.size(); ++i) {
    broadcasts = matrix_batch[i] == batch[i] || matrix_batch[i] == 1;
  }
  require(broadcasts, "the matrices' batch must broadcast to ", Shown{batch}, ", got ",
          Shown{matrix_batch});

  const int64_t lower = call.attributes.integer("lower"), upper = call.attributes.integer("upper");
  const bool is_symmetric = Operation == Op::kCholesky || Operation == Op::kCholeskyTangent;
  const bool is_product = Operation == Op::kMatmul || Operation == Op::kTriangular;
  const int64_t most = is_product ? 1 << 24 : smaller(larger(size - 1, 0), kMaxWidth);
  require(lower >= 0 && upper >= 0 && lower <= most && upper <= most,
          "the bandwidths must be from 0 to ", most, ", got ", lower, " and ", upper);
  require(!(is_symmetric || Operation == Op::kTriangular) || lower == 0 || upper == 0,
          "the matrices must be triangular, got bandwidths ", lower, " and ", upper);
  const bool reads_lu = Operation == Op::kLuApply || Operation == Op::kInverse;
  const int64_t needed = lower + upper + 1 + (reads_lu ? lower + 1 : 0);
  require(rows == needed || (rows > needed && Operation == Op::kTriangular),
          "the matrices must have ", needed, " rows, got shape ", Shown{matrix.shape});
  const bool takes_vectors = !is_symmetric && Operation != Op::kLu && Operation != Op::kInverse;
  require(takes_vectors ? other_rows == size : other_rows == rows && other_columns == size,
          "shapes ", Shown{matrix.shape}, " and ", Shown{other.shape}, " do not agree");
  require(Operation != Op::kReflect || other_columns <= kMaxWidth, "there are too many columns");

  const bool transposed = call.attributes.flag("transposed");
  require(!transposed || takes_vectors || Operation == Op::kCholeskyTangent,
          "a factor or an inverse cannot be transposed");
  const Banded problem{Operation,
                       matrix.data,
                       other.data,
                       out.data,
                       batch,
                       matrix_batch,
                       size,
                       takes_vectors ? other_columns : 1,
                       rows,
                       static_cast<int>(lower),
                       static_cast<int>(upper),
                       transposed,
                       call.attributes.flag("unit_diagonal"),
                       !is_real(out.type),
                       is_double(out.type)};
  Shape expected = batch;
  for (int64_t extent : problem.output_shape()) expected.push_back(extent);
  require_shape("the result", out, expected);
  return problem;
}

}  // namespace

const Target kBandedMatmul{"banded_matmul", "matmul_banded", 2, 1, read_banded<Op::kMatmul>};
const Target kBandedSolve{"banded_solve", "solve_banded", 2, 1, read_banded<Op::kSolve>};
const Target kBandedLu{"banded_lu", "solve_banded", 1, 1, read_banded<Op::kLu>};
const Target kBandedLuApply{"banded_lu_apply", "solve_banded", 2, 1, read_banded<Op::kLuApply>};
const Target kBandedInverse{"banded_inverse", "solve_banded", 1, 1, read_banded<Op::kInverse>};
const Target kBandedReflect{"banded_reflect", "solve_banded", 2, 1, read_banded<Op::kReflect>};
const Target kBandedTriangular{"banded_triangular", "solve_triangular_banded", 2, 1,
                               read_banded<Op::kTriangular>};
const Target kBandedCholesky{"banded_cholesky", "cholesky_banded", 1, 1,
                             read_banded<Op::kCholesky>};
const Target kBandedCholeskyTangent{"banded_cholesky_tangent", "cholesky_banded", 2, 1,
                                    read_banded<Op::kCholeskyTangent>};

}  // namespace jaxops
