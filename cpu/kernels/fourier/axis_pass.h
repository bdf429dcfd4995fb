// Adapts a planned pass along one axis to run_pass (see lines/pass.h): it supplies the geometry,
// the arrays that the pass reads and writes, and the number of lanes to run it with.
#pragma once

#include <cmath>
#include <functional>

#include "common/base/coverage.h"
#include "common/fourier/plan.h"
#include "cpu/kernels/cores/method.h"
#include "cpu/kernels/cores/real/real_fft.h"
#include "cpu/kernels/lines/arrays.h"
#include "cpu/kernels/lines/loop_geometry.h"
#include "cpu/kernels/lines/pass.h"
#include "cpu/kernels/lines/slice_blocks.h"
#include "cpu/kernels/lines/steps.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {

// Whether both arrays are dense, of shape [slices, extent, columns], and the outermost loop of the
// pass's batch is the one over the slices.
inline bool has_dense_slices(const FftPass& pass) {
  const FftAxis& axis = pass.axes[0];
  const int64_t columns = axis.in_stride;
  if (axis.out_stride != columns || pass.batch.size() != (columns > 1 ? 2 : 1)) return false;
  const Loop &inner = pass.batch.front(), &outer = pass.batch.back();
  return (columns == 1 ||
          (inner.size == columns && inner.in_stride == 1 && inner.out_stride == 1)) &&
         outer.in_stride == axis.in_extent * columns &&
         outer.out_stride == axis.out_extent * columns;
}

template <class T>
struct AxisPass {
  const FftPass& planned;
  const T* in;
  T* out;
  const Threads& threads;

  int64_t length() const { return planned.axes[0].length; }

  // Returns a Load that reads the input, and then runs `steps`.
  template <class... Steps>
  auto load(Steps... steps) const {
    const FftAxis& axis = planned.axes[0];
    const int width = planned.real_input ? 1 : 2;
    return Load{ReadArray<T>{{in, width, axis.in_extent, axis.in_stride}}, in_order(steps...)};
  }

  // Returns a Store that runs `steps`, and then writes the result, cropped or padded to the
  // output's extent.
  template <class... Steps>
  auto store(Steps... steps) const {
    const FftAxis& axis = planned.axes[0];
    const int width = planned.real_output ? 1 : 2;
    return Store{in_order(steps..., Crop{axis.out_extent * width}),
                 WriteArray<T>{{out, width, axis.out_extent, axis.out_stride}}};
  }

  template <int Lanes, class Load, class Core, class Store>
  void run(const Load& load, const Core& core, const Store& store) const {
    if constexpr (Lanes > 1) {
      // A split cannot use slice blocks, because its twiddles depend on the line's number, which a
      // slice block does not give.
      if (planned.engine == FftEngine::kLines && has_dense_slices(planned)) {
        const Slices<T> slices{load.read.array, store.write.array, planned.batch.back().size};
        const auto work = [&](auto& line, const auto& space) {
          load.step(line), core(line, space), store.step(line);
        };
        if (suit_slice_blocks(slices, threads))
          return run_in_slice_blocks<T>(slices, core.needs(), work, threads);
      }
    }
    const int64_t point_bytes = (planned.real_input || planned.real_output ? 1 : 2) * sizeof(T);
    const int64_t lane_batch_lines =
        planned.has_contiguous_lines() ? 1 : cpu_tuning::kStridedRunBytes / point_bytes;
    run_pass<T, Lanes>(LoopGeometry(planned.batch, lane_batch_lines), load, core, store, threads);
  }
};

// A pass whose cores and tables have been chosen, and which can be run on any arrays.
template <class T>
using PreparedPass = std::function<void(const T* in, T* out, const Threads&)>;

// Returns a PreparedPass that calls `body` with the AxisPass of its arrays.
template <class T, class Body>
PreparedPass<T> prepared(const FftPass& planned, Body body) {
  return [planned, body = std::move(body)](const T* in, T* out, const Threads& threads) {
    body(AxisPass<T>{planned, in, out, threads});
  };
}

inline HalfSpectrumFactors half_spectrum_factors(const FftPass& pass, bool inverse) {
  const bool to_half = pass.kind == FftKind::kRealToHalf;
  return half_spectrum_factors(pass.kind, inverse,
                               to_half ? pass.store_weights : pass.load_weights);
}

// Whether the busiest worker finishes sooner if it takes lines one at a time than one in each lane.
// `core_length` is the length of the complex transform within each line's transform.
template <class T>
bool prefers_single_lines(const FftPass& pass, int64_t core_length, const Threads& threads) {
  using namespace cpu_tuning;
  const bool has_stages = method_for_row<T>(core_length) == Method::kStages;
  if (!has_stages && !suits_single_chirp(core_length)) return false;
  const Method method = method_for_columns(core_length);
  const int64_t lines = pass.lines();
  // A convolution that is a small part of the line needs little memory of its own.
  const bool is_partial = part_without_stages(core_length) * kMinSmallPrimeCofactor <= core_length;
  const int64_t copies = is_partial ? 1 : transforms_per(method);
  const bool is_chirp = method == Method::kChirp && !is_partial;
  const int64_t line_bytes =
      pass.axes[0].length * (pass.kind == FftKind::kComplex ? 2 : 1) * sizeof(T);
  // A single line needs a chirp of its whole length for any large prime. Giving up a cheaper method
  // for that costs more than overflowing the cache.
  const bool is_cheap_alone =
      pass.has_contiguous_lines() && (method == Method::kStages || is_chirp);
  const int64_t limit = is_cheap_alone ? kMaxCachedBufferBytes : kMaxBufferBytes;
  if (kLanes<T> * copies * line_bytes > limit) return true;
  // Vectors are full either way, but lines that go one at a time cost more to move.
  const int workers = threads.workers_for(kCopiesPerTransform * copies * lines * line_bytes);
  const double cost = is_chirp ? kCostOfSingleChirp : kCostOfSingleLine;
  return cost * lines / workers < kLanes<T> * ceil_div(lines, kLanes<T> * workers);
}

// Picks the best number of lanes, and returns prepare(lanes), where `lanes` is a compile-time
// constant.
template <class T, class Prepare>
PreparedPass<T> with_lanes(const FftPass& pass, int64_t core_length, const Threads& threads,
                           Prepare&& prepare) {
  if (prefers_single_lines<T>(pass, core_length, threads)) {
    cover("lines: one at a time");
    return prepare(std::integral_constant<int, 1>{});
  }
  cover(pass.has_contiguous_lines() ? "lines: rows" : "lines: columns");
  return prepare(std::integral_constant<int, kLanes<T>>{});
}

}  // namespace jaxops::JAXOPS_ISA
