// One pass of a Fourier transform along one axis, through shared memory.
//
// The core is always a forward complex transform; an inverse conjugates on the way in and out. A
// real transform of even length runs as a complex one of half the length. Two real lines never
// share a complex one, so a NaN or a large value cannot leak into its neighbour.
#pragma once

#include "cuda/device/array_lines.cuh"
#include "cuda/device/half_spectrum.cuh"
#include "cuda/runtime/kernels.h"

namespace jaxops {

// What a pass does beyond a complex transform.
enum class Hook { kNone, kHalfInput, kHalfOutput, kSplitTwiddles };

template <class T, class Index = int64_t>
struct PassParams {
  LineView in, out;
  // Whether the outer stages reach global memory themselves; short lines would not coalesce.
  bool direct_load, direct_store;
  T in_imaginary_sign, real_scale, imaginary_scale;
  // DC and Nyquist of a half spectrum are real, and take these factors; 0 if there is none.
  T in_edge, out_edge;
  const void* twiddles;
  const Complex<T>* half_twiddles;
  // Zeros past the end of the transform.
  int64_t tail_offset, tail_step, tail_points;
  int tail_width;
  Divisor<int64_t> lines_per_column, columns;  // Of a SplitPass.
  // Whether nothing reads the input again, and it lies as Line::discard needs.
  bool discard_input;
  int64_t lines;
  LoopNest<Index, kMaxBatchAxes> batch;  // In bytes.
};

template <class T, class G, class Index = int64_t>
class LinePass {
 public:
  __device__ LinePass(const PassParams<T, Index>& params, const G& geometry)
      : params_(params),
        geometry_(geometry),
        tile_(geometry, params.twiddles, params.lines),
        length_(geometry.length) {}

  template <Hook Extra>
  __device__ __forceinline__ void run() const {
    const bool direct_load = Extra != Hook::kHalfInput && (G::kFixed || params_.direct_load);
    const bool direct_store = Extra != Hook::kHalfOutput && Extra != Hook::kSplitTwiddles &&
                              (G::kFixed || params_.direct_store);
    const Line<T, G> in(params_.in, origins().in);
    if constexpr (Extra == Hook::kHalfInput) {
      load_half(in);
      if constexpr (std::is_same_v<typename G::Caching, FromL2>) {
        if (params_.discard_input) in.discard(tile_);
      }
    } else {
      direct_load ? load_direct(in) : load_staged(in);
    }
    tile_.run_stages(direct_load, direct_store);
    if (!tile_.exists()) return;
    const int64_t origin = origins().out;  // Again, to save registers.
    const Line<T, G> out(params_.out, origin);
    if constexpr (Extra == Hook::kHalfOutput) {
      store_half(out);
    } else if constexpr (Extra == Hook::kSplitTwiddles) {
      store_twiddled(out);
    } else {
      direct_store ? store_direct(out) : store_staged(out);
    }
    if (params_.tail_points > 0) clear_tail(origin);
  }

 private:
  static constexpr int kPairsInFlight = G::kFixed ? kPointsPerThread / 2 : 4;

  __device__ Offsets origins() const { return params_.batch.at(static_cast<Index>(tile_.line())); }

  __device__ Complex<T> half_twiddle(int k) const {
    if constexpr (G::kHasConstantTwiddles) {
      return kConstantTwiddles<G::length>.half[k];
    } else {
      return load_constant(params_.half_twiddles + k);
    }
  }

  __device__ Complex<T> prepare(Complex<T> value, bool is_edge) const {
    if (is_edge && params_.in_edge != 0) return {value.re * params_.in_edge, 0};
    return {value.re, value.im * params_.in_imaginary_sign};
  }

  __device__ Complex<T> finish(Complex<T> value, bool is_edge) const {
    if (is_edge && params_.out_edge != 0) return {value.re * params_.out_edge, 0};
    return {value.re * params_.real_scale, value.im * params_.imaginary_scale};
  }

  __device__ __forceinline__ void load_direct(const Line<T, G>& in) const {
    tile_.run_first_stage([&](int first, int stride, auto& values) {
      in.read(first, stride, values);
#pragma unroll
      for (int i = 0; i < count_of(values); ++i) {
        values[i] = prepare(values[i], i == 0 && first == 0);
      }
    });
  }

  __device__ __forceinline__ void load_staged(const Line<T, G>& in) const {
    constexpr int kInFlight = 8;
    const int stride = geometry_.tile().threads_per_line;
#pragma unroll 1
    for (int first = tile_.lane(); first < length_; first += kInFlight * stride) {
      Complex<T> values[kInFlight];
      in.read(first, stride, values);
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const int point = first + i * stride;
        if (point < length_) tile_.input(point) = prepare(values[i], point == 0);
      }
    }
    __syncthreads();
  }

  __device__ __forceinline__ void load_half(const Line<T, G>& in) const {
    const bool has_middle = tile_.lane() == 0 && length_ % 2 == 0;
    const Complex<T> middle = has_middle ? in.read_pair(length_ / 2) : Complex<T>{};
    tile_.template for_each<kPairsInFlight>(
        (length_ + 1) / 2,
        [&](int k) { return BinPair<T>{in.read_pair(k), in.read_pair(length_ - k)}; },
        [&](int k, BinPair<T> bins) {
          bins = fold<T>({prepare(bins.low, k == 0), prepare(bins.high, k == 0)}, half_twiddle(k));
          tile_.input(k) = bins.low;
          if (k != 0) tile_.input(length_ - k) = bins.high;
        });
    if (has_middle) tile_.input(length_ / 2) = prepare(middle, false) * T(2);
    __syncthreads();
  }

  __device__ __forceinline__ void store_direct(const Line<T, G>& out) const {
    tile_.run_last_stage([&](int first, int stride, auto& values) {
#pragma unroll
      for (int i = 0; i < count_of(values); ++i) {
        values[i] = finish(values[i], i == 0 && first == 0);
      }
      out.write(first, stride, values);
    });
  }

  __device__ __forceinline__ void store_staged(const Line<T, G>& out) const {
    tile_.for_each(length_, [&](int point) {
      const Complex<T> value[] = {finish(tile_.output(point), point == 0)};
      out.write(point, 0, value);
    });
  }

  __device__ __forceinline__ void store_twiddled(const Line<T, G>& out) const {
    const int64_t position = params_.lines_per_column.divide(tile_.line()).quotient;
    const int column = static_cast<int>(params_.columns.divide(position).remainder);
    const int whole = length_ * static_cast<int>(params_.columns.value());
    const T unit = T(2) / whole;
    tile_.for_each(length_, [&](int point) {
      const int turns = point * column;
      Complex<T> factor;
      sincospi((2 * turns > whole ? whole - turns : -turns) * unit, &factor.im, &factor.re);
      out.write_pair(point, finish(tile_.output(point) * factor, false));
    });
  }

  __device__ __forceinline__ void store_half(const Line<T, G>& out) const {
    tile_.template for_each<2>((length_ + 1) / 2,
                               [&](int k) {
                                 return unfold<T>(
                                     {tile_.output(k), tile_.output(k == 0 ? 0 : length_ - k)},
                                     half_twiddle(k));
                               },
                               [&](int k, BinPair<T> bins) {
                                 out.write_pair(k, finish(bins.low, k == 0));
                                 out.write_pair(length_ - k, finish(bins.high, k == 0));
                               });
    if (tile_.lane() == 0 && length_ % 2 == 0) {
      out.write_pair(length_ / 2, finish(tile_.output(length_ / 2).conj() * T(2), false));
    }
  }

  __device__ __forceinline__ void clear_tail(int64_t origin) const {
    char* const tail = params_.out.data + origin + params_.tail_offset;
#pragma unroll 1
    for (int64_t point = tile_.lane(); point < params_.tail_points;
         point += geometry_.tile().threads_per_line) {
      T* const to = reinterpret_cast<T*>(tail + point * params_.tail_step);
      to[0] = to[params_.tail_width - 1] = 0;
    }
  }

  const PassParams<T, Index>& params_;
  const G& geometry_;
  const LineTile<T, G> tile_;
  const int length_;
};

template <class T, class Index = int64_t>
PassParams<T, Index> make_params(const FftPass& pass, const PassData& data, const FftTables& tables,
                                 bool side_by_side) {
  const FftAxis& axis = pass.axes[0];
  const bool to_half = pass.kind == FftKind::kRealToHalf,
             from_half = pass.kind == FftKind::kHalfToReal;
  const bool folded = tables.length != axis.length;
  const int64_t in_size = sizeof(T) * (pass.real_input ? 1 : 2);
  const int64_t out_size = sizeof(T) * (pass.real_output ? 1 : 2);
  const std::vector<Loop> batch = scaled(pass.batch, in_size, out_size);
  const bool even_origins = std::all_of(batch.begin(), batch.end(), [](const Loop& loop) {
    return (loop.in_stride | loop.out_stride) % sizeof(Complex<T>) == 0;
  });
  const auto view = [&](const void* pointer, bool is_real, int64_t stride, int64_t extent) {
    if (!is_real) return complex_view(pointer, sizeof(T), stride, extent);
    return folded ? folded_real_view(pointer, sizeof(T), stride, extent, even_origins)
                  : real_view(pointer, sizeof(T), stride, extent);
  };
  const auto coalesces = [&](int radix) {
    return side_by_side || tables.length / radix * sizeof(Complex<T>) >= kSectorBytes;
  };

  const int64_t stored = smaller(axis.out_extent, pass.out_points(0));
  PassParams<T, Index> params{};
  params.in = view(data.input, pass.real_input, axis.in_stride, axis.in_extent);
  params.out = view(data.output, pass.real_output, axis.out_stride, stored);
  params.direct_load = !tables.radices.empty() && coalesces(tables.radices.front());
  params.direct_store = tables.radices.size() > 1 && coalesces(tables.radices.back());

  // The interior's weight moves into the scale, and the edges undo it. At an odd length the core
  // sees only half of a spectrum, so each interior bin stands for two.
  const double weight = pass.interior_weight * (from_half && !folded ? 2 : 1);
  const double edge_scale = pass.scale * (to_half && folded ? 0.5 : 1);
  params.in_edge = from_half ? static_cast<T>(1 / weight) : 0;
  params.out_edge = to_half ? static_cast<T>(edge_scale) : 0;
  params.real_scale = static_cast<T>(edge_scale * weight);
  params.in_imaginary_sign = data.inverse && !to_half ? -1 : 1;
  params.imaginary_scale = data.inverse && !from_half ? -params.real_scale : params.real_scale;

  params.twiddles = tables.twiddles;
  params.half_twiddles = static_cast<const Complex<T>*>(tables.half_twiddles);
  params.tail_width = pass.real_output ? 1 : 2;
  params.tail_step = axis.out_stride * out_size;
  params.tail_offset = stored * params.tail_step;
  params.tail_points = axis.out_extent - stored;
  params.lines = pass.lines();
  params.batch = LoopNest<Index, kMaxBatchAxes>(batch);
  return params;
}

}  // namespace jaxops
