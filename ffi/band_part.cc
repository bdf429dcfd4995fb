#include <algorithm>

#include "ffi/checks.h"
#include "ffi/targets.h"

namespace jaxops {
namespace {

BandPart read_matrices(const Call& call) {
  const Array &x = call.operands[0], &out = call.results[0];
  const auto [batch, rows, columns] = matrices_of(x);
  require_shape("the result", out, x.shape);
  return {x.data,          out.data, product(batch), rows, columns, shared_element_size(x, out),
          {-rows, columns}};
}

Problem read_static(const Call& call) {
  BandPart problem = read_matrices(call);
  problem.kept =
      problem.between(call.attributes.integer("lower"), call.attributes.integer("upper"));
  return problem;
}

Problem read_triangle(const Call& call) {
  BandPart problem = read_matrices(call);
  int64_t& edge = call.attributes.flag("is_lower") ? problem.kept.highest : problem.kept.lowest;
  edge = std::clamp(call.attributes.integer("diagonal"), -problem.rows, problem.columns);
  return problem;
}

// Reads a band part whose bounds are an operand. The bounds have shape [..., 2], and their leading
// axes are the first few batch axes of the input.
Problem read_dynamic(const Call& call) {
  BandPart problem = read_matrices(call);
  const Shape batch = matrices_of(call.operands[0]).batch;
  const auto& [bounds, shape, type] = call.operands[1];
  require(!shape.empty() && shape.back() == 2 && shape.size() <= batch.size() + 1 &&
              std::equal(shape.begin(), shape.end() - 1, batch.begin()),
          "bounds must be pairs over leading axes of ", Shown{batch}, ", got ", Shown{shape});
  require(type == ffi::S32 || type == ffi::S64, "bounds must be S32 or S64, got ", type);
  problem.bounds = bounds;
  problem.bound_size = type == ffi::S64 ? 8 : 4;
  problem.matrices_per_bound = problem.matrices / larger(product(shape) / 2, 1);
  return problem;
}

}  // namespace

const Target kBandPart{"band_part", "band_part", 1, 1, read_static};
const Target kDynamicBandPart{"dynamic_band_part", "band_part", 2, 1, read_dynamic};
const Target kTriangle{"triangle", "tril or triu", 1, 1, read_triangle};

}  // namespace jaxops
