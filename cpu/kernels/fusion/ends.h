// Finds the pointwise loops that only copy a whole line between an array and a transform's buffer.
// The transform's first or last stage can access the array instead, and overlap the wait for memory
// with its arithmetic.
#pragma once

#include "common/fusion/program.h"

namespace jaxops::JAXOPS_ISA {

// Whether the transform at `phase` can absorb the pointwise loop just before it (if `is_before`) or
// just after it.
inline bool takes_over(const Section& section, size_t phase, bool is_before) {
  const auto& transform = std::get<TransformPhase>(section.phases[phase]);
  const size_t other = is_before ? phase - 1 : phase + 1;
  const auto* const loop =
      other < section.phases.size() ? std::get_if<LoopPhase>(&section.phases[other]) : nullptr;
  if (loop == nullptr || loop->instructions.size() != 2) return false;
  const Instruction &load = loop->instructions[0], &store = loop->instructions[1];
  if (!is_load(load.opcode) || !is_store(store.opcode)) return false;

  const int width = is_before ? transform.input_width() : transform.output_width();
  const int64_t points = is_before ? transform.input_points() : transform.output_points();
  const Addresses &array = (is_before ? load : store).access,
                  &line = (is_before ? store : load).access;
  const bool is_copy = loop->count == points && array.width == width && line.width == width &&
                       store.inputs[width - 1] == width - 1 && store.inputs[0] == 0;
  const bool is_whole =
      line.is_buffer && line.array == transform.buffer && line.offset == 0 && line.step == width;
  return is_copy && is_whole && !array.is_buffer &&
         section.arrays[array.array].scalar == section.scalar() &&
         (is_before || is_dead(section, transform.buffer, other + 1));
}

}  // namespace jaxops::JAXOPS_ISA
