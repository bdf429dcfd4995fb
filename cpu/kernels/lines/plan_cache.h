// A cache of the cores' recent plans, whose tables take longer to make than to use.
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

// A key is a number that stands for the plan's type, followed by the constructor's arguments.
using PlanKey = std::array<int64_t, 5>;

std::shared_ptr<const void> find_plan(const PlanKey& key, const std::function<AnyPlan()>& make);

// Returns Plan(arguments...) from the cache, and makes it if it is missing. The arguments must be
// integers.
template <class Plan, class... Arguments>
std::shared_ptr<const Plan> cached_plan(Arguments... arguments) {
  static char type;  // The address of this variable stands for the type `Plan`.
  return std::static_pointer_cast<const Plan>(
      find_plan({reinterpret_cast<intptr_t>(&type), arguments...}, [&] {
        const auto plan = std::make_shared<const Plan>(arguments...);
        return AnyPlan{plan, static_cast<int64_t>(plan->footprint())};
      }));
}

}  // namespace jaxops::JAXOPS_ISA
