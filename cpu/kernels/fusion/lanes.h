// Chooses what the lanes of a fused kernel's vectors hold: several lines, or points of one line.
#pragma once

#include "cpu/kernels/fusion/transform_plan.h"

namespace jaxops::JAXOPS_ISA {

// The time of one instruction for one vector, in micro-ops, if the vector runs `along` a line or
// `across` several lines.
struct VectorCosts {
  double along, across;
};

template <class T>
VectorCosts costs_of(const Instruction& instruction, const Program& program) {
  if (!is_move(instruction.opcode)) return {1, 1};
  const Addresses& access = instruction.access;
  const double whole = access.width, scattered = kLanes<T>;
  const auto is_adjacent = [&](int64_t step) { return step == access.width || step == 0; };
  const double along = is_adjacent(access.step) ? whole : scattered;
  if (access.is_buffer) return {along, 0};
  if (access.strides.empty() || is_adjacent(access.strides.back())) return {along, whole};
  const bool transposes =
      is_adjacent(access.step) && program.arrays[access.array].scalar == program.scalar();
  return {along, transposes ? 2 * whole : scattered};
}

// The time of a program without overlap-adds, in micro-ops, for one line on its own and for one
// lane batch.
struct LineCosts {
  double one_line, one_lane_batch;
};

template <class T>
LineCosts costs_of(const Program& program) {
  using namespace cpu_tuning;
  const int64_t buffer_bytes = program.buffer_size * kVectorBytes;
  double one_line = 0, one_lane_batch = 0;
  for (const auto& phase : program.phases) {
    if (const auto* const transform = std::get_if<TransformPhase>(&phase)) {
      const double cost = kMicroOpsPerTransformedVector * transform->size();
      const double in_row = cost * kCostOfRowStages / kLanes<T> + kMicroOpsPerRow;
      one_lane_batch += cost * (buffer_bytes > kMaxBufferedRowBytes ? kCostOfLeavingL1 : 1);
      const double in_packed_rows = cost / kNarrowLanes<T> + kMicroOpsPerRow;
      one_line += has_row_stages<T>(*transform)                          ? in_row
                  : can_pack_rows<T>(transform->kind, transform->length) ? in_packed_rows
                                                                         : cost;
      continue;
    }
    const LoopPhase& loop = std::get<LoopPhase>(phase);
    for (const Instruction& instruction : loop.instructions) {
      if (is_constant(instruction.opcode)) continue;
      const auto [along, across] = costs_of<T>(instruction, program);
      one_line += along * ceil_div(loop.count, kLanes<T>) + kMicroOpsPerCall;
      one_lane_batch += across * loop.count;
    }
  }
  return {one_line, one_lane_batch};
}

// Whether the program is faster on one line at a time, with vectors along it, than with one line in
// each lane.
template <class T>
bool prefers_single_lines(const Program& program) {
  if (!program.overlaps().empty()) return false;
  if (program.buffers * program.buffer_size * kVectorBytes > cpu_tuning::kMaxBufferBytes)
    return true;
  const int64_t lines = product(program.batch);
  const auto [one_line, one_lane_batch] = costs_of<T>(program);
  return one_line * lines < one_lane_batch * ceil_div(lines, kLanes<T>);
}

// Whether the `count` lines that are left over after the full lane batches are faster one at a
// time. Half spectra often leave just one.
template <class T>
bool leftovers_prefer_single_lines(const Program& program, int64_t count) {
  if (count == 0 || !program.overlaps().empty()) return false;
  const auto [one_line, one_lane_batch] = costs_of<T>(program);
  return cpu_tuning::kCostOfLeftoverLine * one_line * count < one_lane_batch;
}

}  // namespace jaxops::JAXOPS_ISA
