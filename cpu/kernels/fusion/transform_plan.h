// Chooses the core for a fused kernel's transform, for a buffer that holds one line or one line in
// each lane.
#pragma once

#include <functional>

#include "common/fusion/program.h"
#include "cpu/kernels/cores/fourier_cores.h"
#include "cpu/kernels/cores/method.h"
#include "cpu/kernels/fusion/micro_op.h"
#include "cpu/kernels/lines/plan_cache.h"

namespace jaxops::JAXOPS_ISA {

// The arrays that a transform's first stage reads and its last stage writes directly. A null
// pointer stands for the transform's buffer.
template <class T>
struct Ends {
  const Place<T>*source = nullptr, *target = nullptr;
};

template <class T, int Lines>
struct TransformPlan {
  using V = LineVector<T, Lines>;

  int64_t buffer;
  CoreNeeds needs;
  bool takes_ends;  // Whether `run` accepts Ends, whose points must then be adjacent.
  std::function<void(V*, const Workspace<T, Lines>&, Ends<T>)> run;
};

template <class T>
bool has_row_stages(const TransformPhase& transform) {
  return method_for_row<T>(transform.core_length()) == Method::kStages;
}

// Returns the factors on a real transform's half spectrum. They include the scale, except from a
// half spectrum to real points, where the scale is applied to the real result.
inline HalfSpectrumFactors half_spectrum_factors(const TransformPhase& transform) {
  const auto [buffer, kind, length, inverse, scale, weight] = transform;
  return half_spectrum_factors(kind, inverse,
                               Weights{1, weight} * (kind == FftKind::kRealToHalf ? scale : 1));
}

template <class T>
TransformPlan<T, kLanes<T>> plan_complex_columns(const TransformPhase& transform) {
  const auto fft = cached_plan<ColumnFft<T>>(transform.length);
  const auto run = [=](Vector<T>* data, const Workspace<T, kLanes<T>>& work, Ends<T> ends) {
    const auto columns = [&](const Place<T>* place) -> Columns<T> {
      if (place == nullptr) return {reinterpret_cast<T*>(data), 2 * kLanes<T>, kPlanar};
      constexpr int64_t kBytes = sizeof(T);
      return {reinterpret_cast<T*>(place->start), place->step / kBytes, kInterleaved,
              place->ahead / kBytes};
    };
    const auto [source, stride, layout, ahead, pitch] = columns(ends.source);
    fft->run({source, stride, layout, ahead}, columns(ends.target), kLanes<T>, transform.inverse,
             transform.scale, reinterpret_cast<Points<T>*>(work.data));
  };
  return {transform.buffer, {transform.size(), 2 * fft->work_size(), false}, true, run};
}

template <class T>
T* line_at(const Place<T>* end, T* buffer) {
  return end ? reinterpret_cast<T*>(end->start) : buffer;
}

// Plans the transform of a single contiguous line. `arguments` go to the plan's run(), after the
// arrays.
template <class T, class Plan, class... Arguments>
TransformPlan<T, 1> plan_row(const TransformPhase& transform, std::shared_ptr<const Plan> plan,
                             Arguments... arguments) {
  const auto run = [=](T* data, const Workspace<T, 1>& work, Ends<T> ends) {
    const auto ahead = [](const Place<T>* place) {
      return place ? place->ahead / int64_t{sizeof(T)} : 0;
    };
    plan->run(line_at(ends.source, data), line_at(ends.target, data), arguments...,
              {reinterpret_cast<Points<T>*>(work.data),
               work.threads,
               work.workers,
               {ahead(ends.source), ahead(ends.target)}});
  };
  const bool can_share_line = transform.core_length() > cpu_tuning::kMinThreadedLength;
  return {transform.buffer,
          {transform.size(), 2 * kLanes<T> * plan->work_size(true), can_share_line},
          true,
          run};
}

// Plans a line that is too short for RowFft but fills a subvector, as packed rows that are all the
// same row.
template <class T, class Plan, class... Arguments>
TransformPlan<T, 1> plan_packed_rows(const TransformPhase& transform,
                                     std::shared_ptr<const Plan> plan, Arguments... arguments) {
  const auto run = [=](T* data, const Workspace<T, 1>& work, Ends<T> ends) {
    plan->run(
        {line_at(ends.source, data), line_at(ends.target, data), {0, 0}, work.data, work.data},
        arguments..., reinterpret_cast<Points<T>*>(work.data));
  };
  return {
      transform.buffer, {transform.size(), 2 * kLanes<T> * plan->work_size(), false}, true, run};
}

// Plans a transform of any length, in its buffer.
template <class T, int Lines>
TransformPlan<T, Lines> plan_core(const TransformPhase& transform) {
  const auto plan_of = [&](auto core) -> TransformPlan<T, Lines> {
    return {transform.buffer, core.needs(), false,
            [core](auto* data, const auto& work, Ends<T>) { core.transform(data, work); }};
  };
  const auto [buffer, kind, length, inverse, scale, weight] = transform;
  if (kind == FftKind::kComplex) return plan_of(ComplexCore<T, Lines>(length, inverse, scale));
  const bool to_half = kind == FftKind::kRealToHalf;
  return plan_of(
      RealCore<T, Lines>(length, to_half, half_spectrum_factors(transform), to_half ? 1 : scale));
}

// Plans a line that is too short even for packed rows. It is copied to one lane of the workspace,
// and transformed there by `wide`.
template <class T>
TransformPlan<T, 1> in_one_lane(const TransformPlan<T, kLanes<T>>& wide, int64_t size) {
  const int64_t room = larger(size, wide.needs.buffer_size) + 2 * kGuardVectors;
  const int64_t work_size = (room + wide.needs.work_size + 2 * kGuardVectors) * kLanes<T>;
  const auto run = [=](T* data, const Workspace<T, 1>& work, Ends<T>) {
    auto* const line = reinterpret_cast<Vector<T>*>(work.data) + kGuardVectors;
    for (int64_t i = 0; i < size; ++i) line[i] = Vector<T>{data[i]};
    wide.run(line, {line + room, work.threads, 1}, {});
    for (int64_t i = 0; i < size; ++i) data[i] = line[i][0];
  };
  return {wide.buffer, {size, work_size, false}, false, run};
}

template <class T, int Lines>
TransformPlan<T, Lines> plan_transform(const TransformPhase& transform) {
  const auto [buffer, kind, length, inverse, scale, weight] = transform;
  if constexpr (Lines > 1) {
    if (kind == FftKind::kComplex && method_for_columns(length) == Method::kStages)
      return plan_complex_columns<T>(transform);
  } else if (!has_row_stages<T>(transform)) {
    if constexpr (kPackedRows > 1) {
      if (can_pack_rows<T>(kind, length)) {
        return kind == FftKind::kComplex
                   ? plan_packed_rows<T>(transform, cached_plan<PackedRowsFft<T>>(length, inverse),
                                         static_cast<T>(scale))
                   : plan_packed_rows<T>(
                         transform,
                         cached_plan<RealPackedRowsFft<T>>(length, kind == FftKind::kRealToHalf),
                         half_spectrum_factors(transform), static_cast<T>(scale));
      }
    }
    if (!suits_single_chirp(transform.core_length()))
      return in_one_lane(plan_transform<T, kLanes<T>>(transform), transform.size());
  } else if (kind == FftKind::kComplex) {
    return plan_row<T>(transform, cached_plan<RowFft<T>>(length, inverse), static_cast<T>(scale));
  } else if (length % 2 == 0) {
    return plan_row<T>(transform, cached_plan<RealRowFft<T>>(length, kind == FftKind::kRealToHalf),
                       half_spectrum_factors(transform), static_cast<T>(scale));
  }
  return plan_core<T, Lines>(transform);
}

}  // namespace jaxops::JAXOPS_ISA
