#include "ffi/along_axes.h"

namespace jaxops {
namespace {

// `edges` holds the factors on the input's first and last points, and then on the output's.
ffi::Error dct(ffi::Context context, Input x, Output out, int64_t type, bool sine, Integers axes,
               Integers lengths, double scale, ffi::Span<const double> edges) {
  return guarded("dct", [&] {
    require(type >= 1 && type <= 4, "type must be 1, 2, 3 or 4, got ", type);
    require(edges.size() == 4, "edges must have 4 entries, got ", edges.size());
    shared_element_size(x, *out);
    Dct problem{
        {data_of(x), data_of(*out), shape_of(x), shape_of(*out), to_shape(axes), to_shape(lengths),
         FftKind::kRealToReal, true, true, is_double(x.element_type()), false, scale, 1},
        {static_cast<int>(type), sine, {edges[0], edges[1]}, {edges[2], edges[3]}}};
    check_shapes(problem.layout);
    for (int64_t length : lengths) {
      require(length > 1 || type != 1 || sine, "a DCT of type 1 needs 2 or more points, got ",
              length);
    }
    // The real and imaginary parts are one more batch axis.
    if (!is_real(x.element_type())) {
      problem.layout.in_shape.push_back(2);
      problem.layout.out_shape.push_back(2);
    }
    if (problem.layout.output_bytes() > 0) execute(context, problem);
  });
}

XLA_FFI_DEFINE_HANDLER(kDct, dct,
                       bind()
                           .Arg<Input>()
                           .Ret<Input>()
                           .Attr<int64_t>("type")
                           .Attr<bool>("sine")
                           .Attr<Integers>("axes")
                           .Attr<Integers>("lengths")
                           .Attr<double>("scale")
                           .Attr<ffi::Span<const double>>("edges"));

}  // namespace

void add_dct_handlers(Handlers& handlers) { handlers["jaxops_dct"] = kDct; }

}  // namespace jaxops
