#include "cuda/fourier/passes.h"
#include "cuda/runtime/planners.h"

namespace jaxops {

Device describe_device() {
  return {true, max_shared_bytes(), device_attribute(cudaDevAttrL2CacheSize),
          resident_chain_blocks()};
}

void add_steps(Plan& plan, const Fft& problem, Address input, Address output) {
  const FftPlan passes = plan_fft(problem, describe_device());
  const FftAddresses addresses{input, output,
                               plan.reserve(passes.temporary_elements * 2 * problem.real_size())};
  const auto data_of = [&](const FftPass& pass) {
    return PassData{addresses[pass.source], addresses[pass.target], problem.double_precision,
                    problem.inverse};
  };
  for (size_t i = 0; i < passes.passes.size(); ++i) {
    const FftPass& pass = passes.passes[i];
    plan.borrow_workspace([&] {
      if (pass.engine == FftEngine::kCufft) {
        add_cufft_pass(plan, pass, data_of(pass));
      } else if (pass.engine == FftEngine::kSplit) {
        add_split_pass(plan, pass, data_of(pass));
      } else if (pass.chain) {
        const FftPass& second = passes.passes[++i];
        add_chained_passes(plan, pass, data_of(pass), second, data_of(second));
      } else {
        add_lines_pass(plan, pass, data_of(pass));
      }
    });
  }
}

}  // namespace jaxops
