#include <cmath>

#include "common/base/routes.h"
#include "cuda/device/dct_lines.cuh"
#include "cuda/device/line_tile.cuh"
#include "cuda/fourier/roots.h"
#include "cuda/runtime/kernels.h"

namespace jaxops {
namespace {

constexpr int kHookThreads = 256, kMinFixedBits = 7, kMaxFixedBits = 11;
constexpr int64_t kMaxLength = 1 << 29;

template <class T, class G>
struct FusedParams {
  DctHooks<T> hooks;
  const void* twiddles;
  int64_t lines;
  G geometry;
  LoopNest<int64_t, kMaxBatchAxes> batch;  // In bytes.
};

// A fixed geometry is compiled for one variant; the run-time geometry takes them all.
template <class T, class G, Variant Only = Variant::kEven2>
__global__ void __launch_bounds__(max_block_threads<T, G>(), min_resident_blocks<T, G>())
    fused_kernel(const __grid_constant__ FusedParams<T, G> params) {
  const DctHooks<T>& hooks = params.hooks;
  const LineTile<T, G> tile(params.geometry, params.twiddles, params.lines);
  const int core = params.geometry.length;
  const DctSizes sizes{G::kFixed ? 2 * core : hooks.sizes.length, core};
  const auto choose = [&](auto&& body) {
    if constexpr (G::kFixed) {
      body(Chosen<Only>{});
    } else {
      with_variant(hooks.variant, body);
    }
  };

  constexpr bool kDirect = G::kFixed && Only == Variant::kEven2;
  const int64_t source = params.batch.at(tile.line()).in;
  if constexpr (kDirect) {
    tile.run_first_stage([&](int first, int stride, auto& values) {
#pragma unroll
      for (int i = 0; i < count_of(values); ++i)
        values[i] = hooks.template load<Only>(sizes, source, first + i * stride);
    });
  } else {
    choose([&](auto variant) {
      tile.template for_each<4>(
          core,
          [&](int j) { return hooks.template load<decltype(variant)::value>(sizes, source, j); },
          [&](int j, Complex<T> value) { tile.input(j) = value; });
    });
    __syncthreads();
  }
  tile.run_stages(kDirect, 0);
  if (!tile.exists()) return;
  const int64_t origin = params.batch.at(tile.line()).out;
  choose([&](auto variant) {
    constexpr Variant kVariant = decltype(variant)::value;
    tile.for_each(hooks.template store_count<kVariant>(sizes), [&](int k) {
      hooks.template store<kVariant>(sizes, origin, k, [&](int i) { return tile.output(i); });
    });
  });
  hooks.clear_tail(origin, tile.lane(), params.geometry.tile().threads_per_line);
}

// For cores that do not fit the fused kernel: each hook as a pass of its own, to or from a dense
// [outer lines, core, inner lines] array.
template <class T>
struct HookParams {
  DctHooks<T> hooks;
  Complex<T>* dense;
  int64_t count;
  Divisor<int64_t> inner_lines, core;
  LoopNest<int64_t, kMaxBatchAxes> batch;
};

template <class T, bool Load>
__global__ void __launch_bounds__(kHookThreads)
    hook_kernel(const __grid_constant__ HookParams<T> params) {
  const int64_t index = int64_t{blockIdx.x} * kHookThreads + threadIdx.x;
  if (index >= params.count) return;
  const int64_t inner_lines = params.inner_lines.value();
  const auto [row, inner] = params.inner_lines.divide(index);
  const auto [outer, position] = params.core.divide(row);
  const Offsets origin = params.batch.at(outer * inner_lines + inner);
  const int point = static_cast<int>(position);
  const DctSizes sizes = params.hooks.sizes;
  with_variant(params.hooks.variant, [&](auto variant) {
    constexpr Variant kVariant = decltype(variant)::value;
    if constexpr (Load) {
      params.dense[index] = params.hooks.template load<kVariant>(sizes, origin.in, point);
    } else if (point < params.hooks.template store_count<kVariant>(sizes)) {
      params.hooks.template store<kVariant>(sizes, origin.out, point, [&](int i) {
        return params.dense[index + (i - point) * inner_lines];
      });
    }
  });
  if (!Load) params.hooks.clear_tail(origin.out, point, sizes.core);
}

template <class T>
DctSide<T> side_of(const void* data, int64_t stride, int64_t extent, int64_t length, Edges edges,
                   double scale, bool reversed, bool alternating) {
  if (length == 1) edges.first = edges.last = edges.first * edges.last;
  if (reversed) std::swap(edges.first, edges.last);
  const int64_t step = stride * sizeof(T), count = smaller(extent, length);
  const double odd = alternating ? -scale : scale;
  return {static_cast<char*>(const_cast<void*>(data)) + (reversed ? (length - 1) * step : 0),
          reversed ? -step : step,
          static_cast<int>(reversed ? length - count : 0),
          static_cast<int>(count),
          {static_cast<T>(scale), static_cast<T>(odd)},
          static_cast<T>(edges.first * scale),
          static_cast<T>(edges.last * (length % 2 == 0 ? odd : scale))};
}

template <class T>
class DctPass {
 public:
  DctPass(const FftPass& pass, const DctKind& kind, const void* input, void* output) : pass_(pass) {
    const FftAxis& axis = pass.axes[0];
    const int64_t n = axis.length;
    require(n <= kMaxLength, "lengths on CUDA must be at most ", kMaxLength, ", got ", n);
    const bool mirrors_input = kind.sine && kind.type >= 3,
               mirrors_output = kind.sine && kind.type == 2;
    hooks_.in = side_of<T>(input, axis.in_stride, axis.in_extent, n, kind.in_edges, 1,
                           mirrors_input, mirrors_output);
    hooks_.out = side_of<T>(output, axis.out_stride, axis.out_extent, n, kind.out_edges, pass.scale,
                            mirrors_output, mirrors_input);
    hooks_.variant = variant_of(kind, n);
    hooks_.sizes.length = static_cast<int>(n);
    hooks_.sizes.core = static_cast<int>(core_length(hooks_.variant, n));
    twiddles_ = Roots::get((hooks_.variant == Variant::kEven4 ? 2 : 4) * n, kind.type == 1 ? 1 : n,
                           kDouble);
    half_twiddles_ =
        Roots::get(2 * int64_t{hooks_.sizes.core}, smaller(hooks_.sizes.core, n + 1), kDouble);
    hooks_.twiddles = reinterpret_cast<const Complex<T>*>(twiddles_->memory.get());
    hooks_.half_twiddles = reinterpret_cast<const Complex<T>*>(half_twiddles_->memory.get());
    const double angle = -std::acos(-1.0) / (4 * n);
    hooks_.phase = {static_cast<T>(std::cos(angle)), static_cast<T>(std::sin(angle))};
    hooks_.tail_step = axis.out_stride * sizeof(T);
    hooks_.tail = static_cast<char*>(output) + n * hooks_.tail_step;
    hooks_.tail_points = axis.out_extent - n;
    batch_ = LoopNest<int64_t, kMaxBatchAxes>(scaled(pass.batch, sizeof(T), sizeof(T)));
  }

  void run(const Stream& stream) const {
    const bool fits = has_radices(hooks_.sizes.core) &&
                      describe_device().holds_line(hooks_.sizes.core, sizeof(T)) &&
                      (hooks_.sizes.core <= kMaxStridedLength || !line_shape(pass_).side_by_side);
    take_route(fits ? "dct: fused" : "dct: around an FFT");
    fits ? run_fused(stream) : run_around_fft(stream);
  }

 private:
  static constexpr bool kDouble = sizeof(T) == 8;

  void run_fused(const Stream& stream) const {
    const auto tables = FftTables::get(hooks_.sizes.core, kDouble);
    const auto run = [&](auto geometry, const Grid& grid) {
      using G = decltype(geometry);
      auto kernel = fused_kernel<T, G>;
      if constexpr (G::kFixed) {
        if (hooks_.variant == Variant::kEven3) kernel = fused_kernel<T, G, Variant::kEven3>;
      }
      launch(kernel, grid, stream,
             FusedParams<T, G>{hooks_, tables->twiddles, pass_.lines(), geometry, batch_});
    };
    if (hooks_.variant == Variant::kEven2 || hooks_.variant == Variant::kEven3) {
      with_geometry<T, kMinFixedBits, kMaxFixedBits>(*tables, line_shape(pass_), run);
    } else {
      with_any_geometry<T>(*tables, line_shape(pass_), run);
    }
  }

  void run_around_fft(const Stream& stream) const {
    const int64_t inner_lines = pass_.inner_lines(), count = pass_.lines() * hooks_.sizes.core;
    const Shape shape{pass_.lines() / inner_lines, hooks_.sizes.core, inner_lines};
    const auto allocate = [&] {
      return static_cast<Complex<T>*>(stream.allocate(count * sizeof(Complex<T>)));
    };
    Complex<T>*const before = allocate(), *const after = allocate();
    HookParams<T> params{
        hooks_, before, count, Divisor<int64_t>(inner_lines), Divisor<int64_t>(hooks_.sizes.core),
        batch_};
    const Grid grid{ceil_div(count, kHookThreads), kHookThreads};
    launch(hook_kernel<T, true>, grid, stream, params);
    const Shape axes{1}, lengths{hooks_.sizes.core};
    fft({before, after, shape, shape, axes, lengths, FftKind::kComplex, /*real_input=*/false,
         /*real_output=*/false, kDouble, /*inverse=*/false, /*scale=*/1, /*interior_weight=*/1},
        stream);
    params.dense = after;
    launch(hook_kernel<T, false>, grid, stream, params);
  }

  const FftPass& pass_;
  std::shared_ptr<const Roots> twiddles_, half_twiddles_;
  DctHooks<T> hooks_;
  LoopNest<int64_t, kMaxBatchAxes> batch_;
};

}  // namespace

void dct(const Dct& problem, const Stream& stream) {
  const Fft& layout = problem.layout;
  const FftPlan plan = plan_fft(layout, describe_device());
  void* const temporary = stream.allocate(plan.temporary_elements * 2 * layout.real_size());
  for (const FftPass& pass : plan.passes) {
    const void* const input = layout.source_of(pass, temporary);
    void* const output = layout.target_of(pass, temporary);
    layout.double_precision ? DctPass<double>(pass, problem.kind, input, output).run(stream)
                            : DctPass<float>(pass, problem.kind, input, output).run(stream);
  }
}

}  // namespace jaxops
