// Passes of a Fourier transform that each have a kernel launch of their own.
#include "common/base/routes.h"
#include "cuda/device/line_pass.cuh"

namespace jaxops {
namespace {

template <class T, class G>
struct LinesParams {
  PassParams<T> pass;
  G geometry;
};

template <class T, class G, Hook Extra>
__global__ void __launch_bounds__(max_block_threads<T, G>(), min_resident_blocks<T, G>())
    lines_kernel(const __grid_constant__ LinesParams<T, G> params) {
  LinePass<T, G>(params.pass, params.geometry).template run<Extra>();
}

template <class T>
void run_first_half(const SplitPass& split, const PassData& data, const Stream& stream) {
  const auto tables = FftTables::get(static_cast<int>(split.rows), data.double_precision);
  const LineShape shape = line_shape(split.first);
  with_any_geometry<T>(*tables, shape, [&](const Geometry& geometry, const Grid& grid) {
    auto params = make_params<T>(split.first, data, *tables, shape.side_by_side);
    params.lines_per_column = Divisor<int64_t>(split.lines_per_column);
    params.columns = Divisor<int64_t>(split.columns);
    launch(lines_kernel<T, Geometry, Hook::kSplitTwiddles>, grid, stream,
           LinesParams<T, Geometry>{params, geometry});
  });
}

template <class T>
void run(const FftPass& pass, const PassData& data, const Stream& stream) {
  const bool folded = pass.core_length() != pass.axes[0].length;
  const auto tables = FftTables::get(static_cast<int>(pass.core_length()), data.double_precision);
  const LineShape shape = line_shape(pass);
  take_route(!folded                             ? "fft: complex"
             : pass.kind == FftKind::kHalfToReal ? "fft: half to real"
                                                 : "fft: real to half");
  with_geometry<T, 6, 13>(*tables, shape, [&](auto geometry, const Grid& grid) {
    using G = decltype(geometry);
    launch(!folded                             ? lines_kernel<T, G, Hook::kNone>
           : pass.kind == FftKind::kHalfToReal ? lines_kernel<T, G, Hook::kHalfInput>
                                               : lines_kernel<T, G, Hook::kHalfOutput>,
           grid, stream,
           LinesParams<T, G>{make_params<T>(pass, data, *tables, shape.side_by_side), geometry});
  });
}

}  // namespace

void run_lines_pass(const FftPass& pass, const PassData& data, const Stream& stream) {
  data.double_precision ? run<double>(pass, data, stream) : run<float>(pass, data, stream);
}

void run_split_pass(const SplitPass& split, const PassData& data, void* between,
                    const Stream& stream) {
  const PassData first{data.input, between, data.double_precision, data.inverse};
  (data.double_precision ? run_first_half<double> : run_first_half<float>)(split, first, stream);
  run_lines_pass(split.second, {between, data.output, data.double_precision, data.inverse}, stream);
}

}  // namespace jaxops
