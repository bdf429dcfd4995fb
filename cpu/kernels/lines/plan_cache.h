// A core's plan holds tables that take longer to make than to use, so recent plans are kept.
#pragma once

#include <array>
#include <functional>
#include <memory>

#include "common/math/integers.h"

namespace jaxops::JAXOPS_ISA {

struct AnyPlan {
  std::shared_ptr<const void> plan;
  int64_t bytes;

  int64_t footprint() const { return bytes; }
};

// The plan's type, and the arguments that make it.
using PlanKey = std::array<int64_t, 5>;

std::shared_ptr<const void> find_plan(const PlanKey& key, const std::function<AnyPlan()>& make);

// Plan(arguments...), which are integers.
template <class Plan, class... Arguments>
std::shared_ptr<const Plan> cached_plan(Arguments... arguments) {
  static char type;  // Its address stands for this kind of plan.
  return std::static_pointer_cast<const Plan>(
      find_plan({reinterpret_cast<intptr_t>(&type), arguments...}, [&] {
        const auto plan = std::make_shared<const Plan>(arguments...);
        return AnyPlan{plan, static_cast<int64_t>(plan->footprint())};
      }));
}

}  // namespace jaxops::JAXOPS_ISA
