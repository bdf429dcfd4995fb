// A core's plan holds tables that take longer to make than to use, so recent plans are kept.
#pragma once

#include <memory>
#include <tuple>

#include "common/base/lru_cache.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {

// Plan(arguments...), from a cache that each type of plan has to itself.
template <class Plan, class... Arguments>
std::shared_ptr<const Plan> cached_plan(Arguments... arguments) {
  static auto& cache = *new LruCache<std::tuple<Arguments...>, const Plan>(
      cpu_tuning::kMaxCachedPlans, cpu_tuning::kMaxCachedPlanBytes);
  return cache.get({arguments...}, [&] { return std::make_shared<const Plan>(arguments...); });
}

}  // namespace jaxops::JAXOPS_ISA
