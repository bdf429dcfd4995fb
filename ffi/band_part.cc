#include <algorithm>

#include "ffi/handler.h"

namespace jaxops {
namespace {

BandPart read_problem(const Input& x, const Input& out, int64_t lower, int64_t upper) {
  const Matrices matrices = matrices_of(x);
  require_shape("the result", out, shape_of(x));
  return {data_of(x),
          data_of(out),
          product(matrices.batch),
          matrices.rows,
          matrices.columns,
          shared_element_size(x, out),
          lower,
          upper};
}

ffi::Error band_part(ffi::Context context, Input x, Output out, int64_t lower, int64_t upper) {
  return guarded("band_part", [&] {
    const BandPart problem = read_problem(x, *out, lower, upper);
    if (problem.bytes() > 0) execute(context, problem);
  });
}

// `bounds` has shape [..., 2], its leading axes being the first few batch axes of `x`.
ffi::Error dynamic_band_part(ffi::Context context, Input x, Input bounds, Output out) {
  return guarded("band_part", [&] {
    BandPart problem = read_problem(x, *out, -1, -1);
    const Shape batch = matrices_of(x).batch, shape = shape_of(bounds);
    require(!shape.empty() && shape.back() == 2 && shape.size() <= batch.size() + 1 &&
                std::equal(shape.begin(), shape.end() - 1, batch.begin()),
            "bounds must be pairs over leading axes of ", Shown{batch}, ", got ", Shown{shape});
    const ffi::DataType type = bounds.element_type();
    require(type == ffi::S32 || type == ffi::S64, "bounds must be S32 or S64, got ", type);
    if (problem.bytes() == 0) return;
    problem.bounds = bounds.untyped_data();
    problem.wide_bounds = type == ffi::S64;
    problem.matrices_per_bound = problem.matrices / (product(shape) / 2);
    execute(context, problem);
  });
}

XLA_FFI_DEFINE_HANDLER(
    kBandPart, band_part,
    bind().Arg<Input>().Ret<Input>().Attr<int64_t>("lower").Attr<int64_t>("upper"), {kCapturable});
XLA_FFI_DEFINE_HANDLER(kDynamicBandPart, dynamic_band_part,
                       bind().Arg<Input>().Arg<Input>().Ret<Input>(), {kCapturable});

}  // namespace

void add_band_part_handlers(Handlers& handlers) {
  handlers["jaxops_band_part"] = kBandPart;
  handlers["jaxops_dynamic_band_part"] = kDynamicBandPart;
}

}  // namespace jaxops
