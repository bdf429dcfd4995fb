// The core of a fused kernel's transform, for a buffer of one line or of a line in each lane.
#pragma once

#include <functional>

#include "common/fusion/program.h"
#include "cpu/kernels/cores/fourier_cores.h"
#include "cpu/kernels/cores/method.h"

namespace jaxops::JAXOPS_ISA {

template <class T, int Lines>
struct TransformPlan {
  using V = LineVector<T, Lines>;

  int64_t buffer;
  CoreNeeds needs;
  std::function<void(V*, const Workspace<T, Lines>&)> run;
};

template <class T>
bool has_row_stages(const TransformPhase& transform) {
  return method_for_row<T>(transform.core_length()) == Method::kStages;
}

template <class T, int Lines, class Core>
TransformPlan<T, Lines> plan_with(const TransformPhase& transform, const Core& core) {
  return {transform.buffer, core.needs(),
          [core, size = transform.size()](auto* data, const Workspace<T, Lines>& work) {
            const auto* const result = core.transform(data, work);
            if (result != data) std::memmove(data, result, size * sizeof(*data));
          }};
}

// A line that is too short for vectors along it takes one lane of the work space.
template <class T>
TransformPlan<T, 1> in_one_lane(const TransformPlan<T, kLanes<T>>& wide, int64_t size) {
  const int64_t room = larger(size, wide.needs.buffer_size) + 2 * kGuardVectors;
  const int64_t work_size = (room + wide.needs.work_size + 2 * kGuardVectors) * kLanes<T>;
  return {wide.buffer, {size, work_size, false}, [=](T* data, const Workspace<T, 1>& work) {
            auto* const line = reinterpret_cast<Vector<T>*>(work.data) + kGuardVectors;
            for (int64_t i = 0; i < size; ++i) line[i] = Vector<T>{data[i]};
            wide.run(line, {line + room, work.threads, 1});
            for (int64_t i = 0; i < size; ++i) data[i] = line[i][0];
          }};
}

template <class T, int Lines>
TransformPlan<T, Lines> plan_transform(const TransformPhase& transform) {
  if constexpr (Lines == 1) {
    if (!has_row_stages<T>(transform)) {
      return in_one_lane(plan_transform<T, kLanes<T>>(transform), transform.size());
    }
  }
  const auto [buffer, kind, length, inverse, scale, weight] = transform;
  if (kind == FftKind::kComplex) {
    return plan_with<T, Lines>(transform, ComplexCore<T, Lines>(length, inverse, scale));
  }
  // The real cores have one sign of the exponent for each direction. Conjugation gives the other.
  return plan_with<T, Lines>(
      transform, kind == FftKind::kRealToHalf
                     ? RealCore<T, Lines>(length, true, {{scale, scale * weight}, inverse})
                     : RealCore<T, Lines>(length, false, {{1, weight}, !inverse}, scale));
}

}  // namespace jaxops::JAXOPS_ISA
