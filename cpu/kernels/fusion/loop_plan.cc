#include "cpu/kernels/fusion/loop_plan.h"

#include <optional>

#include "cpu/kernels/fusion/formats.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {
namespace {

template <class T>
class LoopPlanner {
 public:
  LoopPlanner(const LoopPhase& loop, const Section& section, LoopMemory& memory)
      : section_(section), memory_(memory), values_(loop.values), plan_{loop.count, {}, {}, {}} {
    free_.assign(memory.registers.rbegin(), memory.registers.rend());
    for (const Instruction& instruction : loop.instructions) count_uses(instruction);
    for (const Instruction& instruction : loop.instructions) add(instruction);
  }

  LoopPlan<T> plan() && { return std::move(plan_); }

 private:
  struct Value {
    Storage storage;
    int uses = 0;
    bool is_in_register = false;
    // The place in a buffer that the value is stored to, where it can be computed directly.
    std::optional<Storage> destination;
  };

  bool aliases_buffer(const Instruction& instruction) const {
    return is_move(instruction.opcode) && instruction.access.is_buffer &&
           memory_.has_line_in_each_lane;
  }

  Storage storage_in_buffer(const Addresses& access, int part) const {
    const int64_t start = memory_.first_buffer + access.array * memory_.buffer_pitch;
    return {start + access.offset + part, access.step, access.step};
  }

  void count_uses(const Instruction& instruction) {
    for (int i = 0; i < signature_of(instruction.opcode).inputs; ++i) {
      Value& value = values_[instruction.inputs[i]];
      ++value.uses;
      if (aliases_buffer(instruction) && instruction.access.step != 0) {
        value.destination = storage_in_buffer(instruction.access, i);
      }
    }
  }

  void add(const Instruction& instruction) {
    if (is_constant(instruction.opcode)) {
      int64_t bits = instruction.constant;
      if (instruction.opcode == Opcode::kConstant) {
        const T real = load<double>(&bits);
        bits = load<IntegerOf<T>>(&real);
      }
      const auto [entry, is_new] = memory_.constants.emplace(bits, memory_.vectors);
      memory_.vectors += is_new;
      values_[instruction.output].storage = {entry->second};
    } else if (!aliases_buffer(instruction)) {
      add_micro_op(instruction);
    } else {
      for (int part = 0; part < instruction.access.width; ++part) {
        const Storage storage = storage_in_buffer(instruction.access, part);
        if (is_load(instruction.opcode)) {
          values_[instruction.output + part].storage = storage;
        } else if (const Storage from = use(instruction.inputs[part]);
                   from.offset != storage.offset || from.stride != storage.stride) {
          plan_.each_block.push_back({copy_micro_op<T>(), {from}, {storage}, 0});
        }
      }
    }
  }

  void add_micro_op(const Instruction& instruction) {
    const Opcode opcode = instruction.opcode;
    const Signature& signature = signature_of(opcode);
    MicroOp<T> op{arithmetic_micro_op<T>(opcode), {}, {}, 0};
    bool varies = false;
    if (op.run == nullptr) {
      const Addresses& access = instruction.access;
      const bool is_array = !access.is_buffer && opcode != Opcode::kIndex;
      const Scalar scalar = is_array                 ? section_.arrays[access.array].scalar
                            : moves_integers(opcode) ? section_.integer_scalar()
                                                     : section_.scalar();
      op.run = move_micro_op<T>(opcode, scalar);
      op.place = plan_.memory_operands.size();
      plan_.memory_operands.push_back(
          {access, bytes_of(scalar), is_array ? section_.arrays[access.array].size : 0});
      varies = is_store(opcode) || access.step != 0;
    }
    for (int i = 0; i < signature.inputs; ++i) {
      op.in[i] = use(instruction.inputs[i]);
      varies |= op.in[i].stride != 0;
    }
    for (int i = 0; i < signature.outputs; ++i) {
      op.out[i] = allocate(values_[instruction.output + i], varies);
    }
    for (int i = 0; i < signature.outputs; ++i) free_if_unused(values_[instruction.output + i]);
    (varies ? plan_.each_block : plan_.once).push_back(op);
  }

  Storage allocate(Value& value, bool varies) {
    if (!varies) return value.storage = {memory_.vectors++};
    if (value.destination) return value.storage = *value.destination;
    if (free_.empty()) {
      free_.push_back(memory_.registers.emplace_back(memory_.vectors));
      memory_.vectors += cpu_tuning::kMaxBlockBytes / kVectorBytes;
    }
    value.is_in_register = true;
    value.storage = {free_.back(), 1};
    free_.pop_back();
    return value.storage;
  }

  Storage use(int number) {
    Value& value = values_[number];
    --value.uses;
    free_if_unused(value);
    return value.storage;
  }

  void free_if_unused(const Value& value) {
    if (value.uses == 0 && value.is_in_register) free_.push_back(value.storage.offset);
  }

  const Section& section_;
  LoopMemory& memory_;
  std::vector<Value> values_;
  std::vector<int64_t> free_;  // The free registers. The last is the likeliest to be in L1.
  LoopPlan<T> plan_;
};

}  // namespace

template <class T>
LoopPlan<T> plan_loop(const LoopPhase& loop, const Section& section, LoopMemory& memory) {
  return LoopPlanner<T>(loop, section, memory).plan();
}

template LoopPlan<float> plan_loop(const LoopPhase&, const Section&, LoopMemory&);
template LoopPlan<double> plan_loop(const LoopPhase&, const Section&, LoopMemory&);

}  // namespace jaxops::JAXOPS_ISA
