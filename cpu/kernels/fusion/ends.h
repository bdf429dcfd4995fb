// Finds the maps that only copy a whole line between an array and a transform's buffer. The
// transform's first or last stage can do that for them, and hide the wait for memory in its work.
#pragma once

#include "common/fusion/program.h"

namespace jaxops::JAXOPS_ISA {

inline bool touches(const MapPhase& map, int64_t buffer, bool (*is_move)(Opcode)) {
  for (const Instruction& instruction : map.instructions) {
    const Access& access = instruction.access;
    if (is_move(instruction.opcode) && access.is_buffer && access.array == buffer) return true;
  }
  return false;
}

// Whether no map from that phase on reads what the buffer holds now.
inline bool is_spent(const Program& program, int64_t buffer, size_t phase) {
  for (; phase < program.phases.size(); ++phase) {
    if (const auto* const map = std::get_if<MapPhase>(&program.phases[phase])) {
      if (touches(*map, buffer, is_load)) return false;
      if (touches(*map, buffer, is_store)) return true;
    } else if (std::get<TransformPhase>(program.phases[phase]).buffer == buffer) {
      return false;
    }
  }
  return true;
}

// Whether the transform at `phase` can take over the map just before it, or else just after it.
inline bool takes_over(const Program& program, size_t phase, bool is_before) {
  const auto& transform = std::get<TransformPhase>(program.phases[phase]);
  const size_t other = is_before ? phase - 1 : phase + 1;
  const auto* const map =
      other < program.phases.size() ? std::get_if<MapPhase>(&program.phases[other]) : nullptr;
  if (map == nullptr || map->instructions.size() != 2) return false;
  const Instruction &load = map->instructions[0], &store = map->instructions[1];
  if (!is_load(load.opcode) || !is_store(store.opcode)) return false;

  const bool is_real = transform.kind == (is_before ? FftKind::kRealToHalf : FftKind::kHalfToReal);
  const int width = is_real ? 1 : 2;
  const int64_t points = is_real ? transform.length : transform.size() / 2;
  const Access &array = (is_before ? load : store).access,
               &line = (is_before ? store : load).access;
  const bool is_copy = map->count == points && array.width == width && line.width == width &&
                       store.inputs[width - 1] == width - 1 && store.inputs[0] == 0;
  const bool is_whole =
      line.is_buffer && line.array == transform.buffer && line.offset == 0 && line.step == width;
  return is_copy && is_whole && !array.is_buffer &&
         program.arrays[array.array].scalar == program.scalar() &&
         (is_before || is_spent(program, transform.buffer, other + 1));
}

}  // namespace jaxops::JAXOPS_ISA
