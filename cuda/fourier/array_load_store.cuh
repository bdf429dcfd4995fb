// Makes the ArrayLoad and the ArrayStore of a Fourier pass.
#pragma once

#include <algorithm>

#include "cuda/device/load_store/array_lines.cuh"
#include "cuda/device/load_store/half_spectrum.cuh"
#include "cuda/fourier/line_launch.cuh"
#include "cuda/fourier/passes.h"

namespace jaxops {

// Whether the pass's real lines run as complex ones of half the length; see half_spectrum.cuh.
inline bool runs_in_pairs(const FftPass& pass) { return pass.core_length() != pass.axes[0].length; }

template <class T, class Index>
LineView<Index> view_of(const FftPass& pass, Address address, int64_t Loop::* side, bool is_real,
                        int64_t stride, int64_t extent) {
  const int64_t size = sizeof(T) * (is_real ? 1 : 2);
  const auto count = static_cast<int>(extent);
  const LineOrigins<Index> origins = origins_of<Index>(pass.batch, side, size);
  if (!is_real) return {address, stride * size, sizeof(T), count, count, true, origins};
  if (!runs_in_pairs(pass)) return {address, stride * size, 0, count, 0, false, origins};
  const bool even_origins = std::all_of(pass.batch.begin(), pass.batch.end(),
                                        [&](const Loop& loop) { return loop.*side % 2 == 0; });
  return {address,         2 * stride * size, stride * size,
          (count + 1) / 2, count / 2,         stride == 1 && count % 2 == 0 && even_origins,
          origins};
}

// Returns the factor on the input's interior points. The transform is linear, so the Store can
// apply it along with its own factor, at no cost. At an odd length the core is given only half of a
// spectrum, so each interior bin counts twice.
inline double deferred_weight(const FftPass& pass) {
  return pass.load_weights.interior *
         (pass.kind == FftKind::kHalfToReal && !runs_in_pairs(pass) ? 2 : 1);
}

// An inverse transform is the forward one between two conjugations, which the Load and the Store
// apply. Real points need no conjugation.
template <class T, class Index = int64_t, class Caching = Streaming>
ArrayLoad<T, Index, Caching> array_load(const FftPass& pass, const PassData& data) {
  const FftAxis& axis = pass.axes[0];
  const bool is_half = pass.kind == FftKind::kHalfToReal;
  return {view_of<T, Index>(pass, data.input, &Loop::in_stride, pass.real_input, axis.in_stride,
                            axis.in_extent),
          T(data.inverse && pass.kind != FftKind::kRealToHalf ? -1 : 1),
          static_cast<T>(is_half ? pass.load_weights.ends / deferred_weight(pass) : 0)};
}

template <class T, class Index = int64_t, class Caching = Streaming>
ArrayStore<T, Index, Caching> array_store(const FftPass& pass, const PassData& data) {
  const FftAxis& axis = pass.axes[0];
  const bool is_half = pass.kind == FftKind::kRealToHalf;
  // HalfSpectrum hands over twice the spectrum.
  const Weights weights =
      pass.store_weights * deferred_weight(pass) * (is_half && runs_in_pairs(pass) ? 0.5 : 1);
  const auto interior = static_cast<T>(weights.interior);
  const int width = pass.real_output ? 1 : 2;
  const int64_t stored = smaller(axis.out_extent, pass.out_points(0));
  const int64_t step = axis.out_stride * width * sizeof(T);
  return {view_of<T, Index>(pass, data.output, &Loop::out_stride, pass.real_output, axis.out_stride,
                            stored),
          interior,
          data.inverse && pass.kind != FftKind::kHalfToReal ? -interior : interior,
          static_cast<T>(is_half ? weights.ends : 0),
          {stored * step, step, axis.out_extent - stored, width}};
}

template <class T, class Bins>
HalfSpectrum<T, Bins> half_spectrum(const Bins& bins, const FftTables& tables) {
  return {bins, static_cast<const Complex<T>*>(tables.half_twiddles)};
}

}  // namespace jaxops
