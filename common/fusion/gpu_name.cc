#include "common/fusion/gpu_name.h"

#include <algorithm>

#include "common/base/errors.h"

namespace jaxops {
namespace {

constexpr size_t kMaxListLength = 80, kMaxArithmeticWords = 2;

// Returns NumPy's name for the transform, and its length.
std::string word_for(const TransformPhase& transform) {
  const bool inverse = transform.inverse;
  const char* const name = transform.kind == FftKind::kRealToHalf   ? (inverse ? "ihfft" : "rfft")
                           : transform.kind == FftKind::kHalfToReal ? (inverse ? "irfft" : "hfft")
                                                                    : (inverse ? "ifft" : "fft");
  return concat(name, transform.length);
}

// Returns the first word of the instruction's name, which its variants share.
std::string word_for(Opcode opcode) {
  const std::string name = signature_of(opcode).name;
  return name.substr(0, name.find('_'));
}

// Ranks an instruction by how much it says about a kernel. Rank 0 is never named.
int rank_of(const std::string& word) {
  for (const char* minor : {"constant", "load", "store", "negate", "copy", "round", "less", "equal",
                            "to", "index", "and", "or", "xor"}) {
    if (word == minor) return 0;
  }
  return word == "add" || word == "subtract" || word == "select" ? 1 : word == "multiply" ? 2 : 3;
}

}  // namespace

std::string gpu_kernel_name(const Program& program, bool side_by_side) {
  std::vector<std::string> words, arithmetic;
  const auto end_arithmetic = [&] {
    std::stable_sort(arithmetic.begin(), arithmetic.end(),
                     [](const auto& a, const auto& b) { return rank_of(a) > rank_of(b); });
    arithmetic.resize(std::min(arithmetic.size(), kMaxArithmeticWords));
    words.insert(words.end(), arithmetic.begin(), arithmetic.end());
    arithmetic.clear();
  };
  const auto add = [&](const Phase& phase) {
    if (const auto* const loop = std::get_if<LoopPhase>(&phase)) {
      for (const Instruction& instruction : loop->instructions) {
        const std::string word = word_for(instruction.opcode);
        if (rank_of(word) > 0 && std::count(arithmetic.begin(), arithmetic.end(), word) == 0)
          arithmetic.push_back(word);
      }
    } else {
      end_arithmetic();
      const auto* const transform = std::get_if<TransformPhase>(&phase);
      const bool is_reduction = std::holds_alternative<ReducePhase>(phase);
      words.push_back(transform ? word_for(*transform) : is_reduction ? "reduce" : "overlap_add");
    }
  };
  for (const Section& section : program.sections)
    std::for_each(section.phases.begin(), section.phases.end(), add);
  end_arithmetic();

  std::string list;
  for (const std::string& word : words) {
    if (list.size() + word.size() >= kMaxListLength) {
      list += "_etc";
      break;
    }
    list += "_" + word;
  }
  return concat("jaxops", list.empty() ? "_copy" : list,
                program.sections.size() > 1 ? "_planes"
                : side_by_side              ? "_columns"
                                            : "",
                program.double_precision ? "_f64" : "_f32");
}

}  // namespace jaxops
