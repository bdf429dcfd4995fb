#include "cpu/kernels/lines/plan_cache.h"

#include "common/base/lru_cache.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {

std::shared_ptr<const void> find_plan(const PlanKey& key, const std::function<AnyPlan()>& make) {
  static auto& cache = *new LruCache<PlanKey, const AnyPlan>(cpu_tuning::kMaxCachedPlans,
                                                             cpu_tuning::kMaxCachedPlanBytes);
  return cache.get(key, [&] { return std::make_shared<const AnyPlan>(make()); })->plan;
}

}  // namespace jaxops::JAXOPS_ISA
