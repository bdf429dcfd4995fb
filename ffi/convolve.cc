#include <algorithm>

#include "ffi/handler.h"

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

ffi::Error convolve(ffi::Context context, Input a, Input b, Output out, int64_t axis,
                    int64_t offset, int64_t period, bool reverse_a, bool reverse_b) {
  return guarded("convolve", [&] {
    shared_element_size(a, b);
    shared_element_size(a, *out);
    const Convolve problem{{data_of(a), shape_of(a), reverse_a},
                           {data_of(b), shape_of(b), reverse_b},
                           data_of(*out),
                           shape_of(*out),
                           axis,
                           offset,
                           period,
                           is_real(a.element_type()),
                           is_double(a.element_type())};
    check_shapes(problem);
    if (problem.output_bytes() == 0) return;
    require(a.element_count() > 0 && b.element_count() > 0,
            "an empty operand cannot fill a result of shape ", Shown{problem.out_shape});
    execute(context, problem);
  });
}

XLA_FFI_DEFINE_HANDLER(kConvolve, convolve,
                       bind()
                           .Arg<Input>()
                           .Arg<Input>()
                           .Ret<Input>()
                           .Attr<int64_t>("axis")
                           .Attr<int64_t>("offset")
                           .Attr<int64_t>("period")
                           .Attr<bool>("reverse_a")
                           .Attr<bool>("reverse_b"));

}  // namespace

void add_convolve_handlers(Handlers& handlers) { handlers["jaxops_convolve"] = kConvolve; }

}  // namespace jaxops
