#include "ffi/handler.h"

namespace jaxops {
namespace {

void check_shapes(const Fft& fft) {
  require(fft.in_shape.size() == fft.out_shape.size(),
          "operand and result must have one rank, got ", Shown{fft.in_shape}, " and ",
          Shown{fft.out_shape});
  require(!fft.axes.empty() && fft.axes.size() == fft.lengths.size(),
          "needs one length for each of one or more axes, got axes ", Shown{fft.axes},
          " and lengths ", Shown{fft.lengths});
  require_distinct_axes(fft.axes, fft.in_shape.size());
  Shape batch = fft.in_shape;
  for (size_t i = 0; i < fft.axes.size(); ++i) {
    require(fft.lengths[i] > 0, "lengths must be positive, got ", Shown{fft.lengths});
    batch[fft.axes[i]] = fft.out_shape[fft.axes[i]];
  }
  require(batch == fft.out_shape, "operand and result must agree on the batch axes, got ",
          Shown{fft.in_shape}, " and ", Shown{fft.out_shape});
  require(product(fft.in_shape) > 0 || product(fft.out_shape) == 0,
          "an empty operand cannot fill a result of shape ", Shown{fft.out_shape});
}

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

void add_fft_handlers(Handlers& handlers) {
  handlers["jaxops_fft"] = kFft;
  handlers["jaxops_dct"] = kDct;
}

}  // namespace jaxops
