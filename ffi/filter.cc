#include "ffi/checks.h"
#include "ffi/targets.h"

namespace jaxops {
namespace {

// The most elements of state that a filter may have. A lane batch indexes its memory in 32 bits.
constexpr int64_t kMaxStateSize = 1 << 18;

Problem read_filter(const Call& call, bool runs_forwards, bool runs_backwards) {
  const Array& out = call.results[0];
  const int64_t axis = call.attributes.integer("axis"), order = call.attributes.integer("order");
  require_distinct_axes({axis}, out.shape.size());
  Filter problem{};
  problem.runs_forwards = runs_forwards, problem.runs_backwards = runs_backwards;
  const std::vector<FilterArray*> described = problem.arrays();
  for (size_t i = 0; i < described.size(); ++i) {
    const bool is_operand = i < call.operands.size();
    const Array& array = is_operand ? call.operands[i] : call.results[i - call.operands.size()];
    shared_element_size(array, out);
    require(array.shape.size() == out.shape.size(), "buffers must have one rank, got shapes ",
            Shown{array.shape}, " and ", Shown{out.shape});
    Shape each = out.shape, shared(each.size(), 1);
    each[axis] = shared[axis] = array.shape[axis];
    if (!is_operand || array.shape != shared) require_shape("each buffer", array, each);
    *described[i] = {array.data, array.shape[axis], array.shape != each};
  }

  const int64_t size = problem.final_state.length, length = problem.output.length;
  require(order > 0 && size > 0 && size <= kMaxStateSize && size % order == 0,
          "the state must be a multiple of the order ", order, " and have from 1 to ",
          kMaxStateSize, " elements, got ", size);
  problem.order = order, problem.sections = size / order;
  require(problem.coefficients.length == problem.coefficient_count(), "there must be ",
          problem.coefficient_count(), " coefficients, got ", problem.coefficients.length);
  const auto agrees = [&](const Filter::Input& input) {
    return input.signal.length == length && input.state.length == size;
  };
  require(
      (!runs_forwards || agrees(problem.forward)) && (!runs_backwards || agrees(problem.backward)),
      "each signal must have ", length, " samples, and each state ", size, " elements");
  require(!problem.is_gradient() ||
              problem.coefficient_cotangents.length == problem.coefficient_count(),
          "each coefficient must have one cotangent");
  problem.inner = product(Shape(out.shape.begin() + axis + 1, out.shape.end()));
  problem.lines = product(call.results[1].shape) / size;
  problem.is_complex = !is_real(out.type), problem.double_precision = is_double(out.type);
  return problem;
}

Problem read_either_direction(const Call& call) {
  const bool transposed = call.attributes.flag("transposed");
  return read_filter(call, !transposed, transposed);
}

Problem read_gradient(const Call& call) { return read_filter(call, true, true); }

}  // namespace

const Target kFilter{"filter", "filter", 3, 2, read_either_direction};
const Target kFilterGradient{"filter_gradient", "filter", 5, 3, read_gradient};

}  // namespace jaxops
