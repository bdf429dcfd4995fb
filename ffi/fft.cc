#include "ffi/along_axes.h"
#include "ffi/targets.h"

namespace jaxops {
namespace {

Problem read_fft(const Call& call) {
  const Array &x = call.operands[0], &out = call.results[0];
  const Attributes& attributes = call.attributes;
  const int64_t kind = attributes.integer("kind");
  require(kind >= 0 && kind <= 2, "kind must be 0, 1 or 2, got ", kind);
  Fft problem{x.data,
              out.data,
              x.shape,
              out.shape,
              attributes.integers("axes"),
              attributes.integers("lengths"),
              FftKind(kind),
              is_real(x.type),
              is_real(out.type),
              is_double(x.type),
              attributes.flag("inverse"),
              attributes.real("scale"),
              attributes.real("interior_weight")};
  problem.keeps_subnormals =
      attributes.has("keeps_subnormals") && attributes.flag("keeps_subnormals");
  require(problem.interior_weight > 0, "interior_weight must be positive, got ",
          problem.interior_weight);
  const bool types_fit = problem.kind == FftKind::kComplex ||
                         (problem.real_input != problem.real_output &&
                          problem.real_input == (problem.kind == FftKind::kRealToHalf));
  require(types_fit && is_double(x.type) == is_double(out.type), "kind ", kind, " cannot take ",
          x.type, " to ", out.type);
  check_shapes(problem);
  return problem;
}

}  // namespace

const Target kFft{"fft", "fft", 1, 1, read_fft};

}  // namespace jaxops
