#include "common/base/routes.h"
#include "cuda/fourier/cufft_plan.h"
#include "cuda/fourier/pack.h"
#include "cuda/runtime/kernels.h"

namespace jaxops {
namespace {

cufftType cufft_type(FftKind kind, bool double_precision) {
  if (kind == FftKind::kRealToHalf) return double_precision ? CUFFT_D2Z : CUFFT_R2C;
  if (kind == FftKind::kHalfToReal) return double_precision ? CUFFT_Z2D : CUFFT_C2R;
  return double_precision ? CUFFT_Z2Z : CUFFT_C2C;
}

// The extents of one side of the transform. In place, real rows are padded to the complex ones.
Shape dense_extents(const FftPass& pass, bool input) {
  Shape extents;
  for (size_t i = 0; i < pass.axes.size(); ++i) {
    extents.push_back(input ? pass.in_points(i) : pass.out_points(i));
  }
  const FftKind real_side = input ? FftKind::kRealToHalf : FftKind::kHalfToReal;
  if (pass.pack && pass.unpack && pass.kind == real_side)
    extents.back() = extents.back() / 2 * 2 + 2;
  return extents;
}

CufftLayout layout_of(const FftPass& pass, bool input) {
  const Shape extents = dense_extents(pass, input);
  CufftLayout layout{{extents.begin(), extents.end()}, 1, product(extents)};
  if (!(input ? pass.pack : pass.unpack) && !pass.batch.empty()) {
    layout.distance = input ? pass.batch[0].in_stride : pass.batch[0].out_stride;
    if (layout.distance == 1) layout.stride = pass.lines();
  }
  return layout;
}

std::shared_ptr<CufftPlan> cufft_plan(const FftPass& pass, bool double_precision) {
  std::vector<long long> lengths;
  for (const FftAxis& axis : pass.axes) lengths.push_back(axis.length);
  return CufftPlan::get({cufft_type(pass.kind, double_precision), lengths, pass.lines(),
                         layout_of(pass, true), layout_of(pass, false)});
}

void run_cufft_pass(const FftPass& pass, CufftPlan& plan, const PassData& data, void* packed,
                    void* work, const Stream& stream) {
  take_route(pass.axes.size() == 1 ? "fft: cuFFT, one axis" : "fft: cuFFT, several axes");
  if (pass.pack) {
    pack_lines(pass, dense_extents(pass, true), pass.unpack ? 1 : pass.scale,
               {data.input, packed, data.double_precision, data.inverse}, stream);
  }
  plan.execute(pass.pack ? packed : data.input, pass.unpack ? packed : data.output,
               pass.kind == FftKind::kComplex ? data.inverse : pass.kind == FftKind::kHalfToReal,
               work, stream);
  if (pass.unpack) {
    unpack_lines(pass, dense_extents(pass, false), pass.scale,
                 {packed, data.output, data.double_precision, data.inverse}, stream);
  } else if (!pass.pack && pass.scale != 1) {
    take_route("fft: scale in place");
    scale_in_place(data.output, pass.lines() * product(dense_extents(pass, false)), pass.scale,
                   data.double_precision, stream);
  }
}

}  // namespace

void fft(const Fft& problem, const Stream& stream) {
  const FftPlan plan = plan_fft(problem, describe_device());
  std::vector<std::shared_ptr<CufftPlan>> cufft_plans;
  int64_t work_bytes = 0;
  for (const FftPass& pass : plan.passes) {
    const bool is_cufft = pass.engine == FftEngine::kCufft;
    cufft_plans.push_back(is_cufft ? cufft_plan(pass, problem.double_precision) : nullptr);
    if (is_cufft) work_bytes = larger(work_bytes, cufft_plans.back()->work_bytes());
  }
  const int64_t complex_size = 2 * problem.real_size();
  void* const temporary = stream.allocate(plan.temporary_elements * complex_size);
  void* const packed = stream.allocate(plan.packed_elements() * complex_size);
  void* const work = stream.allocate(work_bytes);

  const auto data_of = [&](const FftPass& pass) {
    return PassData{problem.source_of(pass, temporary), problem.target_of(pass, temporary),
                    problem.double_precision, problem.inverse};
  };

  for (size_t i = 0; i < plan.passes.size(); ++i) {
    const FftPass& pass = plan.passes[i];
    const PassData data = data_of(pass);
    if (cufft_plans[i]) {
      run_cufft_pass(pass, *cufft_plans[i], data, packed, work, stream);
    } else if (pass.engine == FftEngine::kSplit) {
      take_route("fft: split");
      run_split_pass(split_pass(pass), data, pass.pack ? packed : data.output, stream);
    } else if (pass.chain) {
      const FftPass& second = plan.passes[++i];
      run_chained_passes(pass, data, second, data_of(second), stream);
    } else {
      run_lines_pass(pass, data, stream);
    }
  }
}

}  // namespace jaxops
