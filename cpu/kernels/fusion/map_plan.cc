#include "cpu/kernels/fusion/map_plan.h"

#include <optional>

#include "cpu/kernels/fusion/formats.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {
namespace {

template <class T>
class MapPlanner {
 public:
  MapPlanner(const LoopPhase& map, const Program& program, MapMemory& memory)
      : program_(program), memory_(memory), values_(map.values), plan_{map.count, {}, {}, {}} {
    free_.assign(memory.registers.rbegin(), memory.registers.rend());
    for (const Instruction& instruction : map.instructions) count_uses(instruction);
    for (const Instruction& instruction : map.instructions) add(instruction);
  }

  MapPlan<T> plan() && { return std::move(plan_); }

 private:
  struct Value {
    Home home;
    int uses = 0;
    bool is_in_register = false;
    std::optional<Home> destination;  // In a buffer.
  };

  bool is_at_home(const Instruction& instruction) const {
    return (is_load(instruction.opcode) || is_store(instruction.opcode)) &&
           instruction.access.is_buffer && memory_.has_line_in_each_lane;
  }

  Home home_in_buffer(const Addresses& access, int part) const {
    const int64_t start = memory_.first_buffer + access.array * memory_.buffer_pitch;
    return {start + access.offset + part, access.step, access.step};
  }

  void count_uses(const Instruction& instruction) {
    for (int i = 0; i < signature_of(instruction.opcode).inputs; ++i) {
      Value& value = values_[instruction.inputs[i]];
      ++value.uses;
      if (is_at_home(instruction) && instruction.access.step != 0) {
        value.destination = home_in_buffer(instruction.access, i);
      }
    }
  }

  void add(const Instruction& instruction) {
    if (instruction.opcode == Opcode::kConstant) {
      const auto [entry, is_new] =
          memory_.constants.emplace(load<int64_t>(&instruction.constant), memory_.vectors);
      memory_.vectors += is_new;
      values_[instruction.output].home = {entry->second};
    } else if (!is_at_home(instruction)) {
      add_action(instruction);
    } else {
      for (int part = 0; part < instruction.access.width; ++part) {
        const Home home = home_in_buffer(instruction.access, part);
        if (is_load(instruction.opcode)) {
          values_[instruction.output + part].home = home;
        } else if (const Home from = use(instruction.inputs[part]);
                   from.offset != home.offset || from.stride != home.stride) {
          plan_.each_block.push_back({copy_action<T>(), {from}, {home}, 0});
        }
      }
    }
  }

  void add_action(const Instruction& instruction) {
    const Opcode opcode = instruction.opcode;
    const Signature& signature = signature_of(opcode);
    Action<T> action{arithmetic_action<T>(opcode), {}, {}, 0};
    bool varies = false;
    if (action.run == nullptr) {
      const Addresses& access = instruction.access;
      const Scalar scalar =
          access.is_buffer ? program_.scalar() : program_.arrays[access.array].scalar;
      action.run = move_action<T>(opcode, scalar);
      action.place = plan_.reaches.size();
      plan_.reaches.push_back({access, size_of<T>(scalar)});
      varies = is_store(opcode) || access.step != 0;
    }
    for (int i = 0; i < signature.inputs; ++i) {
      action.in[i] = use(instruction.inputs[i]);
      varies |= action.in[i].stride != 0;
    }
    for (int i = 0; i < signature.outputs; ++i) {
      action.out[i] = settle(values_[instruction.output + i], varies);
    }
    for (int i = 0; i < signature.outputs; ++i) free_if_unused(values_[instruction.output + i]);
    (varies ? plan_.each_block : plan_.once).push_back(action);
  }

  Home settle(Value& value, bool varies) {
    if (!varies) return value.home = {memory_.vectors++};
    if (value.destination) return value.home = *value.destination;
    if (free_.empty()) {
      free_.push_back(memory_.registers.emplace_back(memory_.vectors));
      memory_.vectors += cpu_tuning::kMaxBlockBytes / kVectorBytes;
    }
    value.is_in_register = true;
    value.home = {free_.back(), 1};
    free_.pop_back();
    return value.home;
  }

  Home use(int number) {
    Value& value = values_[number];
    --value.uses;
    free_if_unused(value);
    return value.home;
  }

  void free_if_unused(const Value& value) {
    if (value.uses == 0 && value.is_in_register) free_.push_back(value.home.offset);
  }

  const Program& program_;
  MapMemory& memory_;
  std::vector<Value> values_;
  std::vector<int64_t> free_;  // Registers. The last is the likeliest to be in L1.
  MapPlan<T> plan_;
};

}  // namespace

template <class T>
MapPlan<T> plan_map(const LoopPhase& map, const Program& program, MapMemory& memory) {
  return MapPlanner<T>(map, program, memory).plan();
}

template MapPlan<float> plan_map(const LoopPhase&, const Program&, MapMemory&);
template MapPlan<double> plan_map(const LoopPhase&, const Program&, MapMemory&);

}  // namespace jaxops::JAXOPS_ISA
