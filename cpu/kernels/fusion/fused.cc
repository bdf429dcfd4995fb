// Runs a fused kernel's program. Each worker takes whole chunks through all the sections, so that
// the scratch arrays stay in its cache.
#include "cpu/kernels/fusion/interpreter.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/lines/plan_cache.h"

namespace jaxops::JAXOPS_ISA {
namespace {

template <class T>
std::unique_ptr<const Interpreter> interpreter_of(const Section& section, int threads) {
  if (prefers_single_lines<T>(section, threads))
    return std::make_unique<InterpreterOf<T, 1>>(section);
  return std::make_unique<InterpreterOf<T, kLanes<T>>>(section);
}

class Runner {
 public:
  Runner(const Program& program, int threads) : chunks_(program.chunks) {
    const int sharing = 2 * chunks_ <= threads ? threads : 1;  // The threads that share a chunk.
    for (const Section& section : program.sections) {
      sections_.push_back(program.double_precision ? interpreter_of<double>(section, sharing)
                                                   : interpreter_of<float>(section, sharing));
      work_ += sections_.back()->work();
      section_bytes_ = larger(section_bytes_, sections_.back()->bytes());
    }
    for (size_t i = program.first_scratch; i < program.arrays.size(); ++i) {
      scratch_offsets_.push_back(scratch_bytes_);
      scratch_bytes_ +=
          round_up(program.arrays[i].size * (program.double_precision ? 8 : 4), kCacheLine);
    }
  }

  void run(const std::vector<char*>& arrays, const Threads& threads) const {
    if (sections_.size() == 1) return sections_[0]->run_shared(arrays, 0, threads);
    const int workers = threads.workers_for(chunks_ * work_);
    // If a last round would leave most workers idle, they share each of its chunks instead.
    const int64_t left = chunks_ % workers;
    const bool shares_last = 2 * left <= workers && threads.workers_for(work_) > left;
    const int64_t alone = chunks_ - (shares_last ? left : 0),
                  share = scratch_bytes_ + section_bytes_;
    const Scratch scratch(larger(smaller(workers, alone), 1) * share);
    if (alone > 0) {
      cover("fused: a chunk for each worker");
      threads.for_ranges(workers, alone, [&](int worker, int64_t begin, int64_t end) {
        char* const memory = scratch.data() + worker * share;
        const std::vector<char*> all = with_scratch(arrays, memory);
        for (int64_t chunk = begin; chunk < end; ++chunk) {
          for (const auto& section : sections_)
            section->run_alone(all, chunk, memory + scratch_bytes_, threads);
        }
      });
    }
    for (int64_t chunk = alone; chunk < chunks_; ++chunk) {
      cover("fused: workers share a chunk");
      const std::vector<char*> all = with_scratch(arrays, scratch.data());
      for (const auto& section : sections_) section->run_shared(all, chunk, threads);
    }
  }

 private:
  std::vector<char*> with_scratch(std::vector<char*> arrays, char* memory) const {
    for (int64_t offset : scratch_offsets_) arrays.push_back(memory + offset);
    return arrays;
  }

  int64_t chunks_, work_ = 0, section_bytes_ = 0, scratch_bytes_ = 0;
  Shape scratch_offsets_;
  std::vector<std::unique_ptr<const Interpreter>> sections_;
};

// Returns the call's arrays, with each stack's address moved on to the slice that its index picks.
std::vector<char*> at_slices(const Program& program, std::vector<char*> arrays) {
  for (const Stack& stack : program.stacks) {
    cover("fused: a slice of a stack");
    const char* const at = arrays[stack.index];
    const int64_t index = program.arrays[stack.index].scalar == Scalar::kInt32
                              ? *reinterpret_cast<const int32_t*>(at)
                              : *reinterpret_cast<const int64_t*>(at);
    const auto [scalar, size] = program.arrays[stack.array];
    for (size_t i = 0; i < arrays.size(); ++i) {
      if (program.aliases[i] != stack.array) continue;
      arrays[i] += smaller(larger(index, 0), stack.slices - 1) * size * bytes_of(scalar);
    }
  }
  return arrays;
}

}  // namespace

void fused(const Fused& problem, const Threads& threads) {
  static char type;
  const Program& program = *problem.program;
  const auto runner =
      find_plan({reinterpret_cast<intptr_t>(&type), program.serial, threads.count()}, [&] {
        int64_t tables = 0;
        for (const Section& section : program.sections)
          tables += cpu_tuning::kMaxTablePointsPerPoint * section.buffer_size * sizeof(double);
        return AnyPlan{std::make_shared<const Runner>(program, threads.count()),
                       program.footprint() + tables};
      });
  static_cast<const Runner*>(runner.get())
      ->run(at_slices(program, problem.arrays),
            problem.keeps_subnormals ? threads.with_gradual_underflow() : threads);
}

}  // namespace jaxops::JAXOPS_ISA
