// Puts a planned pass along one axis in the engine's terms: its geometry, the arrays that it
// reads and writes, and the number of lanes to run it with.
#pragma once

#include <algorithm>
#include <cmath>

#include "common/base/routes.h"
#include "common/fourier/plan.h"
#include "cpu/kernels/cores/real_fft.h"
#include "cpu/kernels/lines/arrays.h"
#include "cpu/kernels/lines/loop_geometry.h"
#include "cpu/kernels/lines/pass.h"
#include "cpu/kernels/lines/steps.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {

template <class T>
struct AxisPass {
  const FftPass& planned;
  const T* in;
  T* out;
  const Threads& threads;

  int64_t length() const { return planned.axes[0].length; }

  // Reads the input, and then runs `steps`.
  template <class... Steps>
  auto load(Steps... steps) const {
    const FftAxis& axis = planned.axes[0];
    const int width = planned.real_input ? 1 : 2;
    return Load{ReadArray<T>{{in, width, axis.in_extent, axis.in_stride}}, in_order(steps...)};
  }

  // Runs `steps`, and then writes the result, cropped or padded to the output's extent.
  template <class... Steps>
  auto store(Steps... steps) const {
    const FftAxis& axis = planned.axes[0];
    const int width = planned.real_output ? 1 : 2;
    return Store{in_order(steps..., Crop{axis.out_extent * width}),
                 WriteArray<T>{{out, width, axis.out_extent, axis.out_stride}}};
  }

  template <int Lanes, class Load, class Core, class Store>
  void run(const Load& load, const Core& core, const Store& store) const {
    const int64_t point_bytes = (planned.real_input || planned.real_output ? 1 : 2) * sizeof(T);
    const int64_t bundle_lines =
        planned.has_contiguous_lines() ? 1 : cpu_tuning::kStridedRunBytes / point_bytes;
    run_pass<T, Lanes>(LoopGeometry(planned.batch, bundle_lines), load, core, store, threads);
  }
};

// The real cores have one sign of the exponent for each direction. Conjugation gives the other.
inline HalfSpectrumFactors half_spectrum_factors(const FftPass& pass, bool inverse) {
  if (pass.kind == FftKind::kRealToHalf) return {pass.store_weights, inverse};
  return {pass.load_weights, !inverse};
}

// Picks one lane, a narrow vector or a wide one, so that the busiest worker finishes first.
// `core_length` is that of the complex transform within each line's.
template <class T>
int choose_lanes(const FftPass& pass, int64_t core_length, const Threads& threads) {
  using namespace cpu_tuning;
  const int64_t lines = pass.lines();
  const int64_t line_bytes =
      pass.axes[0].length * (pass.kind == FftKind::kComplex ? 2 : 1) * sizeof(T);
  const int workers = threads.workers_for(kCopiesPerTransform * lines * line_bytes);
  const auto time = [&](int lanes, double buffer_cost) {
    const bool fits = lanes == 1 || lanes * line_bytes <= kMaxBufferBytes;
    return fits ? buffer_cost * ceil_div(lines, lanes * workers) : HUGE_VAL;
  };
  if (has_radices(core_length)) {
    // The stages fill their vectors either way, but lines that go one at a time cost more to move.
    const bool spills =
        pass.has_contiguous_lines() && kLanes<T> * line_bytes > kMaxCachedBufferBytes;
    const double single = kCostOfSingleLine * lines / workers, wide = time(kLanes<T>, kLanes<T>);
    return (spills || single < wide) && RowFft<T>::takes(core_length) ? 1 : kLanes<T>;
  }
  // For ducc0, a single line costs 1. Wide vectors are cheaper for each lane while their buffer is
  // in cache, and also along a strided axis, where they use more of each cache line.
  const bool wide_pays =
      !pass.has_contiguous_lines() || kLanes<T> * line_bytes <= kMaxCachedBufferBytes;
  const double discount = wide_pays ? kWideVectorDiscount : 1;
  const double narrow_cost = 1 + kCostPerNarrowLane * kNarrowLanes<T>;
  const double wide_cost = narrow_cost * std::max(1.0, discount * kLanes<T> / kNarrowLanes<T>);
  const double single = time(1, 1), narrow = time(kNarrowLanes<T>, narrow_cost),
               wide = time(kLanes<T>, wide_cost);
  return wide < std::min(single, narrow) ? kLanes<T> : narrow < single ? kNarrowLanes<T> : 1;
}

// Calls `body` with that number of lanes, as a constant.
template <class T, class Body>
void with_lanes(const AxisPass<T>& pass, int64_t core_length, Body&& body) {
  const int lanes = choose_lanes<T>(pass.planned, core_length, pass.threads);
  if (lanes == 1) {
    take_route("lines: one at a time");
    body(std::integral_constant<int, 1>{});
  } else if (lanes < kLanes<T>) {
    take_route("layouts: narrow vectors");
    body(std::integral_constant<int, kNarrowLanes<T>>{});
  } else {
    take_route(pass.planned.has_contiguous_lines() ? "lines: rows" : "lines: columns");
    body(std::integral_constant<int, kLanes<T>>{});
  }
}

}  // namespace jaxops::JAXOPS_ISA
