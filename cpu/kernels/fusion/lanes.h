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
VectorCosts costs_of(const Instruction& instruction, const Section& section) {
  if (!is_move(instruction.opcode)) return {1, 1};
  const Addresses& access = instruction.access;
  const double whole = access.width, scattered = kLanes<T>;
  const auto is_adjacent = [&](int64_t step) {
    return step == access.width || step == 0 ||
           (step == -access.width && is_load(instruction.opcode));
  };
  // A gather whose addresses have no step picks another place for each point.
  if (is_gather(instruction.opcode) && access.step == 0) return {scattered, scattered};
  const double along = is_adjacent(access.step) ? whole : scattered;
  if (access.is_buffer) return {along, 0};
  if (access.strides.empty() || is_adjacent(access.last_stride())) return {along, whole};
  const bool transposes =
      is_adjacent(access.step) && section.arrays[access.array].scalar == section.scalar();
  return {along, transposes ? 2 * whole : scattered};
}

// The time of a section without overlap-adds, in micro-ops, for one line on its own and for one
// lane batch.
struct LineCosts {
  double one_line, one_lane_batch;
};

template <class T>
LineCosts costs_of(const Phase& phase, const Section& section) {
  using namespace cpu_tuning;
  if (const auto* const transform = std::get_if<TransformPhase>(&phase)) {
    const double cost = kMicroOpsPerTransformedVector * transform->size();
    const int64_t core = transform->core_length();
    const double in_row = cost * kCostOfRowStages / kLanes<T>;
    const double in_lanes = cost * transforms_per(method_for_columns(core));
    const double one_line = has_row_stages<T>(*transform) ? in_row + kMicroOpsPerRow
                            : can_pack_rows<T>(transform->kind, transform->length)
                                ? cost / kNarrowLanes<T> + kMicroOpsPerRow
                            : suits_single_chirp(core)
                                ? in_row * kTransformsPerChirp + 2 * kMicroOpsPerRow
                                : in_lanes;
    const bool leaves_l1 = section.buffer_size * kVectorBytes > kMaxBufferedRowBytes;
    return {one_line, in_lanes * (leaves_l1 ? kCostOfLeavingL1 : 1)};
  }
  if (const auto* const reduction = std::get_if<ReducePhase>(&phase)) {
    const double size = reduction->count * reduction->width;
    return {size / kLanes<T> + kMicroOpsPerCall * ceil_log2(kLanes<T>), size};
  }
  const LoopPhase& loop = std::get<LoopPhase>(phase);
  LineCosts costs{};
  for (const Instruction& instruction : loop.instructions) {
    if (is_constant(instruction.opcode)) continue;
    const auto [along, across] = costs_of<T>(instruction, section);
    costs.one_line += along * ceil_div(loop.count, kLanes<T>) + kMicroOpsPerCall;
    costs.one_lane_batch += across * loop.count;
  }
  return costs;
}

template <class T>
LineCosts costs_of(const Section& section) {
  LineCosts total{};
  for (size_t i = 0; i < section.phases.size(); ++i) {
    const auto [one_line, one_lane_batch] = costs_of<T>(section.phases[i], section);
    total.one_line += section.runs_of(i) * one_line;
    total.one_lane_batch += section.runs_of(i) * one_lane_batch;
  }
  return total;
}

// Whether the section is faster on one line at a time, with vectors along it, than with one line in
// each lane. Up to `threads` share a chunk, and a few lane batches would leave most of them idle.
template <class T>
bool prefers_single_lines(const Section& section, int threads) {
  using namespace cpu_tuning;
  if (!section.overlaps().empty()) return false;
  if (section.buffers * section.buffer_size * kVectorBytes > kMaxBufferBytes) return true;
  const int64_t lines = section.lines_per_chunk(), lane_batches = ceil_div(lines, kLanes<T>);
  const auto [one_line, one_lane_batch] = costs_of<T>(section);
  const double least = std::min(one_line * lines, one_lane_batch * lane_batches);
  const int workers = workers_worth_waking(least * kVectorBytes / kMicroOpsPerCopy, threads);
  return one_line * ceil_div(lines, workers) < one_lane_batch * ceil_div(lane_batches, workers);
}

// Whether the `count` lines that are left over after the full lane batches are faster one at a
// time. Half spectra often leave just one.
template <class T>
bool leftovers_prefer_single_lines(const Section& section, int64_t count) {
  if (count == 0 || !section.overlaps().empty()) return false;
  const auto [one_line, one_lane_batch] = costs_of<T>(section);
  return cpu_tuning::kCostOfLeftoverLine * one_line * count < one_lane_batch;
}

}  // namespace jaxops::JAXOPS_ISA
