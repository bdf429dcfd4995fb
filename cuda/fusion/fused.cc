#include "common/fusion/gpu_source.h"
#include "cuda/fourier/roots.h"
#include "cuda/fusion/compiler.h"
#include "cuda/fusion/loaded_kernel.h"
#include "cuda/runtime/planners.h"
#include "cuda/signal/carries.h"

namespace jaxops {
namespace {

// Returns the kernel's table arguments, which the plan keeps alive: for each transform, the
// table of its core and the twiddles of its half spectrum.
std::vector<const void*> keep_tables(Plan& plan, const Program& program) {
  std::vector<const void*> tables;
  for (const Section& section : program.sections) {
    for (const Phase& phase : section.phases) {
      const auto* const transform = std::get_if<TransformPhase>(&phase);
      if (transform == nullptr) continue;
      const int64_t core = transform->core_length();
      tables.push_back(
          plan.keep(Roots::of_core(transform->length, transform->kind, program.double_precision))
              .memory.get());
      tables.push_back(
          core == transform->length
              ? nullptr
              : plan.keep(Roots::get(2 * core, core + 1, program.double_precision)).memory.get());
    }
  }
  return tables;
}

// The step that follows the kernel for one of its overlap-adds. It adds the overlap carries in
// `array` to the signals in `result`.
struct Carries {
  int64_t array, result;
  Plan::Step add;
};

std::vector<Carries> carries_of(const Program& program, int tile_lines) {
  std::vector<Carries> found;
  const std::vector<OverlapPhase> overlaps = program.sections[0].overlaps();
  int64_t carries = program.arrays.size() - overlaps.size();
  for (const auto& [buffer, array, framing] : overlaps) {
    const auto [scalar, size] = program.arrays[carries];
    require(scalar == program.scalar() &&
                size >= ceil_div(framing.lines(), tile_lines) * framing.carry_size(),
            "the frames' carries do not fit their array; was it compiled for another GPU?");
    found.push_back({carries++, array, carry_adder(framing, tile_lines, program.double_precision)});
  }
  return found;
}

}  // namespace

int architecture() {
  return 10 * device_attribute(cudaDevAttrComputeCapabilityMajor) +
         device_attribute(cudaDevAttrComputeCapabilityMinor);
}

void add_steps(Plan& plan, const Fused& problem) {
  const std::shared_ptr<const Program> program = problem.program;
  const std::optional<GpuKernel> written = write_gpu_kernel(*program, max_shared_bytes());
  require(written.has_value(),
          "it does not fit this GPU's shared memory; was it compiled for another?");
  const auto code = compile(written->source, architecture());
  const GpuBlock block = written->block;
  const LoadedKernel kernel(plan.keep(code), written->name, block.shared_bytes);
  const std::vector<Carries> overlaps = carries_of(*program, block.tiles[0].lines);

  plan.set_only_step([=, tables = keep_tables(plan, *program)](const std::vector<char*>& arrays,
                                                               char*, cudaStream_t stream) {
    std::vector<void*> arguments;
    for (size_t i = 0; i < arrays.size(); ++i) {
      const size_t alias = program->aliases[i];
      require(arrays[i] == arrays[alias], "a result must have the memory of operand ", alias);
      if (alias == i) arguments.push_back(const_cast<char**>(&arrays[i]));
    }
    for (const void* const& table : tables) arguments.push_back(const_cast<const void**>(&table));
    kernel.launch(block.blocks, block.threads(), arguments.data(), stream);
    for (const Carries& carries : overlaps)
      carries.add({nullptr, nullptr, arrays[carries.result], arrays[carries.array]}, stream);
  });
}

}  // namespace jaxops
