#include "common/fusion/gpu_access.h"

#include "common/base/errors.h"

namespace jaxops {

void require_whole_points(const Addresses& access) {
  int64_t bits = access.offset | access.step | access.repeat_stride;
  for (const Break& at : access.breaks) bits |= at.offset | at.stride;
  for (int64_t stride : access.strides) bits |= stride;
  require(bits % access.width == 0, kDamaged, "a complex point is not aligned");
}

std::string line_offset(const Addresses& access, const char* suffix) {
  const auto number = [&](int64_t value) { return concat(value / access.width, suffix); };
  const auto index = [&](int64_t axis) { return concat("line.i", axis); };
  std::string text = number(access.offset);
  if (access.repeat_stride) text += " + repeat * " + number(access.repeat_stride);
  for (size_t axis = 0; axis < access.strides.size(); ++axis)
    text += concat(" + ", index(axis), " * ", number(access.strides[axis]));
  for (const auto& [axis, first, offset, stride] : access.breaks) {
    text += concat(" + (", index(axis), " < ", first, " ? 0 : ", number(offset), " + ", index(axis),
                   " * ", number(stride), ")");
  }
  return text;
}

std::string element(const Instruction& move, const Section& section) {
  const Addresses& access = move.access;
  require_whole_points(access);
  // The terms of a break, and the addresses of a gather, can be a few times as large as the array.
  const int64_t size = section.arrays[access.array].size;
  const int64_t reach = size * (access.breaks.empty() && !is_gather(move.opcode) ? 1 : 8);
  const char* const suffix = reach > INT32_MAX ? "L" : "";
  const std::string array =
      concat(access.width == 2 ? "((Complex<T>*)a" : "(a", section.aliases[access.array]);
  const std::string line = line_offset(access, suffix),
                    point = concat("p * ", access.step / access.width, suffix);
  if (!is_gather(move.opcode)) return concat(array, " + (", line, "))[", point, "]");
  return concat(array, ")[instructions::clamped(", line, " + ", point, " + v", move.inputs[0], ", ",
                size / access.width - 1, suffix, ")]");
}

Fetches fetches_of(const LoopPhase& loop, const Section& section) {
  const size_t count = loop.instructions.size();
  Fetches fetches{std::vector<int>(count, -1), std::vector<bool>(count)};
  std::vector<size_t> makers;  // The instruction of each value.
  // Whether each instruction needs nothing but global memory, and whether it varies along the line.
  std::vector<bool> is_early(count), varies(count);
  for (size_t i = 0; i < count; ++i) {
    const Instruction& instruction = loop.instructions[i];
    const Signature& signature = signature_of(instruction.opcode);
    const bool loads = is_load(instruction.opcode);
    is_early[i] = !loads || section.moves_global(instruction);
    varies[i] = instruction.access.step != 0;
    for (int j = 0; j < signature.inputs; ++j) {
      const size_t maker = makers[instruction.inputs[j]];
      is_early[i] = is_early[i] && is_early[maker], varies[i] = varies[i] || varies[maker];
    }
    makers.insert(makers.end(), signature.outputs, i);
    if (!loads || !is_early[i]) continue;
    fetches.positions[i] = fetches.reals;
    fetches.reals += signature.outputs;
    fetches.varying_reals += varies[i] ? signature.outputs : 0;
  }
  for (size_t i = count; i-- > 0;) {
    const Instruction& instruction = loop.instructions[i];
    if (fetches.positions[i] < 0 && !fetches.gives_an_address[i]) continue;
    for (int j = 0; j < signature_of(instruction.opcode).inputs; ++j)
      fetches.gives_an_address[makers[instruction.inputs[j]]] = true;
  }
  return fetches;
}

// `fetched` holds an integer as its bits.
std::string fetch_of(const Instruction& load, int position, const Section& section) {
  const std::string from = element(load, section), to = concat("fetched.reals[", position, "]");
  if (moves_integers(load.opcode))
    return concat(to, " = instructions::bit_cast<T>(Integer(", from, "));\n");
  if (load.access.width == 1) return concat(to, " = instructions::widen<T>(", from, ");\n");
  const std::string w = concat("w", load.output);
  return concat("const Complex<T> ", w, " = ", from, ";\n", to, " = ", w, ".re, fetched.reals[",
                position + 1, "] = ", w, ".im;\n");
}

std::string fetched_value(const Instruction& load, int position) {
  const std::string first = concat("fetched.reals[", position, "]");
  if (moves_integers(load.opcode)) return concat("instructions::bit_cast<Integer>(", first, ")");
  return load.access.width == 1 ? first
                                : concat("{", first, ", fetched.reals[", position + 1, "]}");
}

}  // namespace jaxops
