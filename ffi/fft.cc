#include "ffi/along_axes.h"

namespace jaxops {
namespace {

ffi::Error fft(ffi::Context context, Input x, Output out, int64_t kind, Integers axes,
               Integers lengths, bool inverse, double scale, double interior_weight) {
  return guarded("fft", [&] {
    require(kind >= 0 && kind <= 2, "kind must be 0, 1 or 2, got ", kind);
    require(interior_weight > 0, "interior_weight must be positive, got ", interior_weight);
    const ffi::DataType from = x.element_type(), to = out->element_type();
    const Fft problem{data_of(x),     data_of(*out),     shape_of(x),   shape_of(*out),
                      to_shape(axes), to_shape(lengths), FftKind(kind), is_real(from),
                      is_real(to),    is_double(from),   inverse,       scale,
                      interior_weight};
    const bool types_fit =
        problem.kind == FftKind::kComplex ||
        (is_real(from) != is_real(to) && is_real(from) == (problem.kind == FftKind::kRealToHalf));
    require(types_fit && is_double(from) == is_double(to), "kind ", kind, " cannot take ", from,
            " to ", to);
    check_shapes(problem);
    if (problem.output_bytes() > 0) execute(context, problem);
  });
}

XLA_FFI_DEFINE_HANDLER(kFft, fft,
                       bind()
                           .Arg<Input>()
                           .Ret<Input>()
                           .Attr<int64_t>("kind")
                           .Attr<Integers>("axes")
                           .Attr<Integers>("lengths")
                           .Attr<bool>("inverse")
                           .Attr<double>("scale")
                           .Attr<double>("interior_weight"));

}  // namespace

void add_fft_handlers(Handlers& handlers) { handlers["jaxops_fft"] = kFft; }

}  // namespace jaxops
