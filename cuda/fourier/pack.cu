#include "common/base/routes.h"
#include "common/math/complex.h"
#include "cuda/device/indexing.cuh"
#include "cuda/fourier/pack.h"

namespace jaxops {
namespace {

constexpr int kThreads = 256, kPerThread = 4, kTileShift = 10;
static_assert(kThreads * kPerThread == 1 << kTileShift);

template <class Index>
struct PointAxis {
  Divisor<Index> count;
  int64_t valid, in_stride, out_stride;  // Points from `valid` on are zero.
};

// A matrix of lines by points, copied from one layout to another.
template <class T, class Index>
struct CopyParams {
  const T* input;
  T* output;
  bool real_input, real_output;
  int rank;
  PointAxis<Index> axes[3];  // Innermost first.
  Divisor<Index> points;
  Index lines;
  LoopNest<Index, kMaxBatchAxes> batch;
  T scale, interior_scale, imaginary_sign;
  int64_t interior_end;  // Bins 1 to interior_end - 1 of the innermost axis are interior.
  bool make_hermitian;
  // For a transposing copy: whether the input's neighbours are lines, and the tile's shape.
  bool read_across_lines;
  int line_shift;
  Divisor<Index> point_tiles;
};

struct Place {
  int64_t in, mirrored_in, out;  // An input offset is negative where the value is zero.
  bool interior;
};

template <class T, class Index>
__device__ __forceinline__ Place place_of(const CopyParams<T, Index>& params, Index line,
                                          Index point) {
  const Offsets origin = params.batch.at(line);
  Place place{origin.in, origin.in, origin.out, false};
  bool valid = true, mirror_valid = true;
#pragma unroll
  for (int i = 0; i < 3; ++i) {
    if (i >= params.rank) break;
    const PointAxis<Index>& axis = params.axes[i];
    Index index = point;
    if (i + 1 < params.rank) {
      point = axis.count.divide(index).quotient;
      index -= point * axis.count.value();
    }
    if (i == 0) place.interior = index > 0 && index < params.interior_end;
    valid &= index < axis.valid;
    place.in += int64_t{index} * axis.in_stride;
    place.out += int64_t{index} * axis.out_stride;
    if (params.make_hermitian && !place.interior) {
      const Index mirrored = i == 0 || index == 0 ? index : axis.count.value() - index;
      mirror_valid &= mirrored < axis.valid;
      place.mirrored_in += int64_t{mirrored} * axis.in_stride;
    }
  }
  return {valid ? place.in : -1, mirror_valid ? place.mirrored_in : -1, place.out, place.interior};
}

template <class T, class Index>
__device__ __forceinline__ Complex<T> fetch(const CopyParams<T, Index>& params, int64_t offset) {
  if (offset < 0) return {0, 0};
  if (params.real_input) return {params.input[offset], 0};
  return reinterpret_cast<const Complex<T>*>(params.input)[offset];
}

// Reads one element for each of this thread's places, with all loads in flight together.
template <class T, class Index>
__device__ __forceinline__ void read(const CopyParams<T, Index>& params,
                                     const Place (&places)[kPerThread],
                                     Complex<T> (&values)[kPerThread]) {
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) values[i] = fetch(params, places[i].in);
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    // NumPy's result depends only on the Hermitian part of the planes at DC and Nyquist.
    if (params.make_hermitian && !places[i].interior) {
      values[i] = (values[i] + fetch(params, places[i].mirrored_in).conj()) * T(0.5);
      if (places[i].in == places[i].mirrored_in) values[i].im = 0;
    }
    values[i] = values[i] * (places[i].interior ? params.interior_scale : params.scale);
    values[i].im *= params.imaginary_sign;
  }
}

template <class T, class Index>
__device__ __forceinline__ void write(const CopyParams<T, Index>& params, int64_t offset,
                                      Complex<T> value) {
  if (offset < 0) return;
  if (params.real_output) {
    params.output[offset] = value.re;
  } else {
    reinterpret_cast<Complex<T>*>(params.output)[offset] = value;
  }
}

template <class T, class Index>
__device__ __forceinline__ Place place_if_inside(const CopyParams<T, Index>& params, Index line,
                                                 Index point) {
  const bool inside = line < params.lines && point < params.points.value();
  return inside ? place_of(params, line, point) : Place{-1, -1, -1, true};
}

template <class T, class Index>
__global__ void __launch_bounds__(kThreads)
    copy_kernel(const __grid_constant__ CopyParams<T, Index> params) {
  Place places[kPerThread];
  Complex<T> values[kPerThread];
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    const auto [line, point] =
        params.points.divide((Index(blockIdx.x) << kTileShift) + i * kThreads + threadIdx.x);
    places[i] = place_if_inside(params, line, point);
  }
  read(params, places, values);
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) write(params, places[i].out, values[i]);
}

// Values cross the tile together with their destinations, so each place is worked out once.
template <class T, class Index>
__global__ void __launch_bounds__(kThreads)
    transposing_kernel(const __grid_constant__ CopyParams<T, Index> params) {
  constexpr int kPadded = (1 << kTileShift) + (1 << kTileShift) / 16;
  __shared__ Complex<T> tile[kPadded];
  __shared__ int64_t destinations[kPadded];
  const auto padded = [](int index) { return index + index / 32; };
  const auto [line_tile, point_tile] = params.point_tiles.divide(blockIdx.x);
  const int point_shift = kTileShift - params.line_shift;
  const int read_shift = params.read_across_lines ? params.line_shift : point_shift;
  const int write_shift = kTileShift - read_shift;

  Place places[kPerThread];
  Complex<T> values[kPerThread];
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    const int index = i * kThreads + threadIdx.x;
    const int fast = index & ((1 << read_shift) - 1), slow = index >> read_shift;
    places[i] = place_if_inside(
        params, (line_tile << params.line_shift) + (params.read_across_lines ? fast : slow),
        (point_tile << point_shift) + (params.read_across_lines ? slow : fast));
  }
  read(params, places, values);
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    tile[padded(i * kThreads + threadIdx.x)] = values[i];
    destinations[padded(i * kThreads + threadIdx.x)] = places[i].out;
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    const int index = i * kThreads + threadIdx.x;
    const int source =
        padded((index & ((1 << write_shift) - 1)) << read_shift | index >> write_shift);
    write(params, destinations[source], tile[source]);
  }
}

template <class T, class Index>
void copy_lines_as(const FftPass& pass, const Shape& extents, bool packing, double scale,
                   const PassData& data, const Stream& stream) {
  const FftKind spectral_kind = packing ? FftKind::kHalfToReal : FftKind::kRealToHalf;
  const bool is_half = pass.kind == spectral_kind;
  const bool dense_is_real = pass.kind != FftKind::kComplex && !is_half;
  const Shape dense_strides = row_major_strides(extents);
  CopyParams<T, Index> params{};
  params.input = static_cast<const T*>(data.input);
  params.output = static_cast<T*>(data.output);
  params.real_input = packing ? pass.real_input : dense_is_real;
  params.real_output = packing ? dense_is_real : pass.real_output;
  params.scale = static_cast<T>(scale);
  params.interior_scale = static_cast<T>(scale * pass.interior_weight);
  params.interior_end = is_half ? (pass.axes.back().length + 1) / 2 : 0;
  params.make_hermitian = is_half && packing;
  // cuFFT's real transforms have one direction each; the other is their conjugate.
  params.imaginary_sign = is_half && data.inverse != packing ? -1 : 1;

  int64_t points = 1, nearest_point = INT64_MAX;
  for (size_t i = pass.axes.size(); i-- > 0;) {
    const FftAxis& axis = pass.axes[i];
    params.axes[params.rank++] =
        packing ? PointAxis<Index>{Divisor<Index>(pass.in_points(i)), axis.in_extent,
                                   axis.in_stride, dense_strides[i]}
                : PointAxis<Index>{Divisor<Index>(axis.out_extent), pass.out_points(i),
                                   dense_strides[i], axis.out_stride};
    points *= packing ? pass.in_points(i) : axis.out_extent;
    nearest_point = smaller(nearest_point, packing ? axis.in_stride : axis.out_stride);
  }
  std::vector<Loop> loops;
  int64_t distance = product(extents);
  for (const Loop& loop : pass.batch) {
    add_outer_loop(loops, packing ? Loop{loop.size, loop.in_stride, distance}
                                  : Loop{loop.size, distance, loop.out_stride});
    distance *= loop.size;
  }
  params.points = Divisor<Index>(points);
  params.lines = pass.lines();
  params.batch = LoopNest<Index, kMaxBatchAxes>(loops);

  if (loops.empty() || (packing ? loops[0].in_stride : loops[0].out_stride) >= nearest_point) {
    take_route(packing ? "fft: pack" : "fft: unpack");
    return launch(copy_kernel<T, Index>,
                  {ceil_div(params.lines * points, 1 << kTileShift), kThreads}, stream, params);
  }
  take_route(packing ? "fft: transposing pack" : "fft: transposing unpack");
  params.read_across_lines = packing;
  params.line_shift =
      std::max(std::min(ceil_log2(loops[0].size), kTileShift / 2), kTileShift - ceil_log2(points));
  params.point_tiles = Divisor<Index>(ceil_div(points, 1 << (kTileShift - params.line_shift)));
  launch(transposing_kernel<T, Index>,
         {params.point_tiles.value() * ceil_div(params.lines, 1 << params.line_shift), kThreads},
         stream, params);
}

void copy_lines(const FftPass& pass, const Shape& extents, bool packing, double scale,
                const PassData& data, const Stream& stream) {
  int64_t elements = pass.lines();
  for (const FftAxis& axis : pass.axes) elements *= larger(axis.length, axis.out_extent);
  const auto run = [&](auto index) {
    using Index = decltype(index);
    (data.double_precision
         ? copy_lines_as<double, Index>
         : copy_lines_as<float, Index>)(pass, extents, packing, scale, data, stream);
  };
  elements < INT32_MAX - (1 << kTileShift) ? run(int32_t{}) : run(int64_t{});
}

template <class T>
struct ScaleParams {
  Complex<T>* data;
  int64_t count;
  T scale;
};

template <class T>
__global__ void __launch_bounds__(kThreads) scale_kernel(const ScaleParams<T> params) {
  const int64_t first = (int64_t{blockIdx.x} << kTileShift) + threadIdx.x;
  Complex<T> values[kPerThread];
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    if (first + i * kThreads < params.count) values[i] = params.data[first + i * kThreads];
  }
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    if (first + i * kThreads < params.count)
      params.data[first + i * kThreads] = values[i] * params.scale;
  }
}

}  // namespace

void pack_lines(const FftPass& pass, const Shape& extents, double scale, const PassData& data,
                const Stream& stream) {
  copy_lines(pass, extents, true, scale, data, stream);
}

void unpack_lines(const FftPass& pass, const Shape& extents, double scale, const PassData& data,
                  const Stream& stream) {
  copy_lines(pass, extents, false, scale, data, stream);
}

void scale_in_place(void* data, int64_t count, double scale, bool double_precision,
                    const Stream& stream) {
  const auto run = [&](auto factor) {
    using T = decltype(factor);
    launch(scale_kernel<T>, {ceil_div(count, 1 << kTileShift), kThreads}, stream,
           ScaleParams<T>{static_cast<Complex<T>*>(data), count, factor});
  };
  double_precision ? run(scale) : run(static_cast<float>(scale));
}

}  // namespace jaxops
