#include "ffi/along_axes.h"
#include "ffi/targets.h"

namespace jaxops {
namespace {

DctKind read_kind(const Attributes& attributes) {
  const int64_t type = attributes.integer("type");
  require(type >= 1 && type <= 4, "type must be 1, 2, 3 or 4, got ", type);
  // `edges` holds the factors on the input's first and last points, and then those on the output's.
  const std::vector<double> edges = attributes.reals("edges");
  require(edges.size() == 4, "edges must have 4 entries, got ", edges.size());
  return {
      static_cast<int>(type), attributes.flag("sine"), {edges[0], edges[1]}, {edges[2], edges[3]}};
}

Problem read_dct(const Call& call) {
  const Array &x = call.operands[0], &out = call.results[0];
  const DctKind kind = read_kind(call.attributes);
  shared_element_size(x, out);
  Fft layout{x.data,
             out.data,
             x.shape,
             out.shape,
             call.attributes.integers("axes"),
             call.attributes.integers("lengths"),
             FftKind::kRealToReal,
             /*real_input=*/true,
             /*real_output=*/true,
             is_double(x.type),
             /*inverse=*/false,
             call.attributes.real("scale"),
             /*interior_weight=*/1};
  check_shapes(layout);
  for (int64_t length : layout.lengths) {
    require(length > 1 || kind.type != 1 || kind.sine,
            "a DCT of type 1 needs 2 or more points, got ", length);
  }
  // A complex array is transformed as a real one, with its real and imaginary parts as one more
  // batch axis.
  if (!is_real(x.type)) {
    layout.in_shape.push_back(2);
    layout.out_shape.push_back(2);
  }
  return Dct{std::move(layout), kind};
}

}  // namespace

const Target kDct{"dct", "dct", 1, 1, read_dct};

}  // namespace jaxops
