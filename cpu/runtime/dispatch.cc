#include "cpu/runtime/dispatch.h"

#include <atomic>

#include "common/base/errors.h"

namespace jaxops {

namespace baseline {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}
namespace avx512 {
extern const Kernels kKernels;
}

namespace {

struct InstructionSet {
  const char* name;
  const Kernels* kernels;
};

const std::vector<InstructionSet>& supported() {
  static const std::vector<InstructionSet> sets = [] {
    std::vector<InstructionSet> found{{"baseline", &baseline::kKernels}};
#ifdef JAXOPS_X86_KERNELS
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return found;
    found.push_back({"avx2", &avx2::kKernels});
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
      found.push_back({"avx512", &avx512::kKernels});
    }
#endif
    return found;
  }();
  return sets;
}

std::atomic<const InstructionSet*>& active() {
  static std::atomic<const InstructionSet*> set{&supported().back()};
  return set;
}

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const InstructionSet& set : supported()) names.emplace_back(set.name);
  return names;
}

void select_instruction_set(const std::string& name) {
  std::string names;
  for (const InstructionSet& set : supported()) {
    if (name == set.name) return active().store(&set);
    names += concat(names.empty() ? "" : ", ", set.name);
  }
  require(false, "the instruction set must be one that this processor has (", names, "), got '",
          name, "'");
}

std::string active_instruction_set() { return active().load()->name; }

const Kernels& active_kernels() { return *active().load()->kernels; }

}  // namespace jaxops
