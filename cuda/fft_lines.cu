// One pass of a Fourier transform along one axis, through shared memory.
//
// The core is always a forward complex transform; an inverse conjugates on the way in and out. A
// real transform of even length runs as a complex one of half the length. Two real lines never
// share a complex one, so a NaN or a large value cannot leak into its neighbour.
#include <algorithm>

#include "cuda/kernels.h"
#include "cuda/line_launch.cuh"
#include "cuda/line_view.cuh"

namespace jaxops {
namespace {

// kDirect feeds the outer stages from and to global memory. kStaged goes through shared memory, for
// lines too short for that to coalesce. kHalf converts between a half spectrum and the core's.
enum class Route { kDirect, kStaged, kHalf };

template <class T>
struct LinesParams {
  LineView<T> in, out;
  Route load, store;
  T in_imaginary_sign;
  T real_scale, imaginary_scale;
  // DC and Nyquist of a half spectrum are real, and take these factors; 0 if there is none.
  T in_edge, out_edge;
  Divisor<int32_t> bin_pairs;
  const Complex<T>* half_twiddles;
  // Zeros past the end of the transform.
  int64_t tail_offset, tail_step, tail_points;
  int tail_width;
  TileShape<T> shape;
};

template <class T>
struct BinPair {
  Complex<T> low, high;
};

// Bins k and length - k: from the half spectrum to the core's input, or, with the twiddle negated,
// from the core's output to twice the half spectrum.
template <class T>
__device__ __forceinline__ BinPair<T> mix(BinPair<T> bins, Complex<T> twiddle) {
  const Complex<T> sum = bins.low + bins.high.conj();
  const Complex<T> turned = ((bins.low - bins.high.conj()) * twiddle).times_i();
  return {sum + turned, (sum - turned).conj()};
}

template <class T>
__device__ __forceinline__ Complex<T> prepare(const LinesParams<T>& params, Complex<T> value, bool is_edge) {
  if (is_edge && params.in_edge != 0) return {value.re * params.in_edge, 0};
  return {value.re, value.im * params.in_imaginary_sign};
}

template <class T>
__device__ __forceinline__ Complex<T> finish(const LinesParams<T>& params, Complex<T> value, bool is_edge) {
  if (is_edge && params.out_edge != 0) return {value.re * params.out_edge, 0};
  return {value.re * params.real_scale, value.im * params.imaginary_scale};
}

template <class T>
__device__ __forceinline__ void load_staged(const LinesParams<T>& params, const LineTile<T>& tile) {
  tile.template for_each<8>(
      params.shape.length,
      [&](int line, int point) {
        Complex<T> value[1];
        params.in.read(tile.origin(line).in, point, 0, value);
        return value[0];
      },
      [&](int line, int point, Complex<T> value) {
        tile.input(line, point) = prepare(params, value, point == 0);
      });
}

template <class T>
__device__ __forceinline__ void load_half(const LinesParams<T>& params, const LineTile<T>& tile) {
  const int length = params.shape.length.value();
  tile.template for_each<4>(
      params.bin_pairs,
      [&](int line, int k) {
        const int64_t origin = tile.origin(line).in;
        return BinPair<T>{params.in.template read<true>(params.in.address(origin, k), k),
                          params.in.template read<true>(params.in.address(origin, length - k), length - k)};
      },
      [&](int line, int k, BinPair<T> bins) {
        bins = mix<T>({prepare(params, bins.low, k == 0), prepare(params, bins.high, k == 0)},
                      load_constant(params.half_twiddles + k));
        tile.input(line, k) = bins.low;
        if (k != 0) tile.input(line, length - k) = bins.high;
      });
}

template <class T>
__device__ __forceinline__ void store_staged(const LinesParams<T>& params, const LineTile<T>& tile) {
  tile.template for_each<4>(
      params.shape.length, [&](int line, int point) { return tile.output(line, point); },
      [&](int line, int point, Complex<T> value) {
        const Complex<T> finished[] = {finish(params, value, point == 0)};
        params.out.write(tile.origin(line).out, point, 0, finished);
      });
}

template <class T>
__device__ __forceinline__ void store_half(const LinesParams<T>& params, const LineTile<T>& tile) {
  const int length = params.shape.length.value();
  tile.template for_each<4>(
      params.bin_pairs,
      [&](int line, int k) {
        return mix<T>({tile.output(line, k), tile.output(line, k == 0 ? 0 : length - k)},
                      load_constant(params.half_twiddles + k) * T(-1));
      },
      [&](int line, int k, BinPair<T> bins) {
        const int64_t origin = tile.origin(line).out;
        params.out.template write<true>(params.out.address(origin, k), k, finish(params, bins.low, k == 0));
        params.out.template write<true>(params.out.address(origin, length - k), length - k,
                                        finish(params, bins.high, k == 0));
      });
}

template <class T>
__device__ __forceinline__ void clear_tail(const LinesParams<T>& params, const LineTile<T>& tile) {
  const int length = params.shape.length.value();
  tile.for_each(params.shape.length, [&](int line, int first) {
    T* const tail = params.out.data + tile.origin(line).out + params.tail_offset;
    for (int64_t point = first; point < params.tail_points; point += length) {
      T* const to = tail + point * params.tail_step;
      to[0] = to[params.tail_width - 1] = 0;
    }
  });
}

template <class T>
__global__ void __launch_bounds__(kMaxLineThreads<T>)
    lines_kernel(const __grid_constant__ LinesParams<T> params) {
  const LineTile<T> tile(params.shape);
  if (params.load == Route::kDirect) {
    tile.run_first_stage([&](int line, int first, int stride, auto& values) {
      params.in.read(tile.origin(line).in, first, stride, values);
#pragma unroll
      for (int i = 0; i < sizeof(values) / sizeof(values[0]); ++i) {
        values[i] = prepare(params, values[i], i == 0 && first == 0);
      }
    });
  } else {
    params.load == Route::kHalf ? load_half(params, tile) : load_staged(params, tile);
    __syncthreads();
  }

  tile.run_stages(params.load == Route::kDirect,
                  params.shape.stage_count - (params.store == Route::kDirect));

  if (params.store == Route::kDirect) {
    tile.run_last_stage([&](int line, int first, int stride, auto& values) {
#pragma unroll
      for (int i = 0; i < sizeof(values) / sizeof(values[0]); ++i) {
        values[i] = finish(params, values[i], i == 0 && first == 0);
      }
      params.out.write(tile.origin(line).out, first, stride, values);
    });
  } else {
    params.store == Route::kHalf ? store_half(params, tile) : store_staged(params, tile);
  }
  if (params.tail_points > 0) clear_tail(params, tile);
}

template <class T>
void run(const FftPass& pass, const PassData& data, const Stream& stream) {
  constexpr int64_t kSectorBytes = 32;
  const FftAxis& axis = pass.axes[0];
  const bool to_half = pass.kind == FftKind::kRealToHalf, from_half = pass.kind == FftKind::kHalfToReal;
  const bool folded = (to_half || from_half) && axis.length % 2 == 0;
  const int length = static_cast<int>(folded ? axis.length / 2 : axis.length);
  const std::shared_ptr<const FftTables> tables = FftTables::get(length, data.double_precision);

  const int in_width = pass.real_input ? 1 : 2, out_width = pass.real_output ? 1 : 2;
  std::vector<Loop> batch;
  bool even_origins = true;
  for (const Loop& loop : pass.batch) {
    batch.push_back({loop.size, loop.in_stride * in_width, loop.out_stride * out_width});
    even_origins &= (batch.back().in_stride | batch.back().out_stride) % 2 == 0;
  }
  const auto view = [&](const void* pointer, bool is_real, int64_t stride, int64_t extent) {
    if (!is_real) return complex_view<T>(pointer, stride, extent);
    return folded ? folded_real_view<T>(pointer, stride, extent, even_origins)
                  : real_view<T>(pointer, stride, extent);
  };
  const bool side_by_side = !batch.empty() && pass.batch[0].out_stride < axis.out_stride;
  const LineLaunch<T> plan =
      plan_line_launch<T>(*tables, length, batch, side_by_side, pass.real_input || pass.real_output);
  const auto route = [&](size_t stage) {
    const bool coalesces =
        stage < tables->radices.size() &&
        (side_by_side || length / tables->radices[stage] * sizeof(Complex<T>) >= kSectorBytes);
    return coalesces ? Route::kDirect : Route::kStaged;
  };

  const int64_t stored = smaller(axis.out_extent, pass.out_points(0));
  LinesParams<T> params{};
  params.in = view(data.input, pass.real_input, axis.in_stride, axis.in_extent);
  params.out = view(data.output, pass.real_output, axis.out_stride, stored);
  params.load = folded && from_half ? Route::kHalf : route(0);
  params.store = folded && to_half            ? Route::kHalf
                 : tables->radices.size() < 2 ? Route::kStaged
                                              : route(tables->radices.size() - 1);

  // The interior's weight moves into the scale, and the edges undo it. At an odd length the core
  // sees only half of a spectrum, so each interior bin stands for two.
  const double weight = pass.interior_weight * (from_half && !folded ? 2 : 1);
  const double edge_scale = pass.scale * (to_half && folded ? 0.5 : 1);
  params.in_edge = from_half ? static_cast<T>(1 / weight) : 0;
  params.out_edge = to_half ? static_cast<T>(edge_scale) : 0;
  params.real_scale = static_cast<T>(edge_scale * weight);
  params.in_imaginary_sign = data.inverse && !to_half ? -1 : 1;
  params.imaginary_scale = data.inverse && !from_half ? -params.real_scale : params.real_scale;

  params.bin_pairs = Divisor<int32_t>(length / 2 + 1);
  params.half_twiddles = static_cast<const Complex<T>*>(tables->half_twiddles);
  params.tail_width = out_width;
  params.tail_step = axis.out_stride * out_width;
  params.tail_offset = stored * params.tail_step;
  params.tail_points = axis.out_extent - stored;
  params.shape = plan.shape;
  launch(lines_kernel<T>, plan.grid, stream, params);
}

}  // namespace

void run_lines_pass(const FftPass& pass, const PassData& data, const Stream& stream) {
  data.double_precision ? run<double>(pass, data, stream) : run<float>(pass, data, stream);
}

}  // namespace jaxops
