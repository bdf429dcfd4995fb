#include <algorithm>

#include "ffi/checks.h"
#include "ffi/targets.h"

namespace jaxops {
namespace {

void check_shapes(const Convolve& problem) {
  const Shape &a = problem.a.shape, &b = problem.b.shape, &out = problem.out_shape;
  const auto shapes = [&] { return concat(Shown{a}, ", ", Shown{b}, " and ", Shown{out}); };
  if (a.size() != b.size() || a.size() != out.size()) {
    require(false, "operands and result must have one rank, got ", shapes());
  }
  require_distinct_axes({problem.axis}, a.size());
  for (size_t i = 0; i < a.size(); ++i) {
    const bool fits = static_cast<int64_t>(i) == problem.axis ||
                      (a[i] == b[i] && (out[i] == a[i] || out[i] == 1)) ||
                      (a[i] == 1 && out[i] == b[i]) || (b[i] == 1 && out[i] == a[i]);
    if (!fits) require(false, "batch axes must broadcast or be summed, got ", shapes());
  }
  const int64_t longest = std::max(a[problem.axis], b[problem.axis]);
  require(problem.period == 0 || problem.period == longest,
          "period must be 0 or the longer operand's length ", longest, ", got ", problem.period);
}

Problem read_convolve(const Call& call) {
  const Array &a = call.operands[0], &b = call.operands[1], &out = call.results[0];
  const Attributes& attributes = call.attributes;
  shared_element_size(a, b);
  shared_element_size(a, out);
  Convolve problem{{a.data, a.shape, attributes.flag("reverse_a")},
                   {b.data, b.shape, attributes.flag("reverse_b")},
                   out.data,
                   out.shape,
                   attributes.integer("axis"),
                   attributes.integer("offset"),
                   attributes.integer("period"),
                   is_real(a.type),
                   is_double(a.type)};
  check_shapes(problem);
  require((a.bytes() > 0 && b.bytes() > 0) || out.bytes() == 0,
          "an empty operand cannot fill a result of shape ", Shown{out.shape});
  return problem;
}

}  // namespace

const Target kConvolve{"convolve", "convolve", 2, 1, read_convolve};

}  // namespace jaxops
