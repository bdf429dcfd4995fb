#include "common/fusion/gpu_tile.h"

#include <algorithm>
#include <cstdlib>

namespace jaxops {
namespace {

using namespace cuda_tuning;

// The threads, slots and points that each line needs for the program's transforms. `are_possible`
// is false if a transform's length is too great or has no radices.
struct LineNeeds {
  int64_t threads = 1, slots = 0, points = 0;
  bool are_possible = true;
};

LineNeeds needs_of(const Program& program) {
  LineNeeds needs{1, ceil_div(program.buffer_size, 2)};
  for (const auto& phase : program.phases) {
    const auto* const transform = std::get_if<TransformPhase>(&phase);
    if (transform == nullptr) continue;
    const int64_t length = transform->core_length();
    const Radices radices = length <= kMaxLineBytes ? choose_radices(length) : Radices{};
    needs.are_possible &= radices.count > 0;
    if (!needs.are_possible) break;
    needs.threads = larger(needs.threads, length / radices.first());
    needs.slots = larger(needs.slots, line_slots_of(length, radices.first()));
    needs.points = larger(needs.points, length);
  }
  return needs;
}

// Sums up how the lines that some pointwise loops access lie in their arrays.
struct Layout {
  int64_t column_score =
      0;              // The score is positive if most accesses are to lines that lie side by side.
  int narrowest = 2;  // The least width, in real numbers, of the points of such lines.
  bool has_frames = false;

  void add(const LoopPhase& loop) {
    for (const Instruction& instruction : loop.instructions) {
      const Addresses& access = instruction.access;
      if (!is_move(instruction.opcode)) continue;
      if (access.strides.empty() || access.step == 0 || access.strides.back() == 0) continue;
      const int64_t stride = std::abs(access.strides.back()), step = std::abs(access.step);
      // Stores count for more, because the cache merges scattered loads but not scattered stores.
      const int weight = is_store(instruction.opcode) ? kScatteredStoreWeight : 1;
      column_score += (stride < step ? weight : -weight) * access.width * loop.count;
      if (stride < step) narrowest = smaller(narrowest, access.width);
      has_frames |= step == 1 && stride > 1 && stride < loop.count;
    }
  }
};

Layout layout_of(const Program& program) {
  Layout layout;
  layout.has_frames = !program.overlaps().empty();
  for (const auto& phase : program.phases) {
    if (const auto* const loop = std::get_if<LoopPhase>(&phase)) layout.add(*loop);
  }
  return layout;
}

}  // namespace

std::set<int64_t> loops_across(const Program& program) {
  std::set<int64_t> phases;
  if (!layout_of(program).has_frames) return phases;
  for (size_t phase = 0; phase < program.phases.size(); ++phase) {
    Layout own;
    if (const auto* const loop = std::get_if<LoopPhase>(&program.phases[phase])) own.add(*loop);
    if (own.column_score > 0) phases.insert(phase);
  }
  return phases;
}

bool has_spare_threads(const Program& program) {
  return 2 * product(program.batch) * needs_of(program).threads <= kBusyThreads;
}

std::optional<GpuTile> choose_tile(const Program& program, int buffers, int64_t max_shared_bytes) {
  const LineNeeds needs = needs_of(program);
  const Layout layout = layout_of(program);
  const int64_t lines = product(program.batch);
  const int slot_bytes = program.double_precision ? 16 : 8,
            max_threads = max_line_threads(slot_bytes);
  if (!needs.are_possible || lines > INT32_MAX || needs.slots > max_shared_bytes) return {};

  const ThreadMapping mapping = !loops_across(program).empty() ? ThreadMapping::kBoth
                                : layout.column_score > 0      ? ThreadMapping::kAcross
                                                               : ThreadMapping::kAlong;
  // The more frames a tile holds, the smaller is the share of their sum that goes to its carry.
  const int64_t frame_threads = program.overlaps().empty() ? 0 : kFramesPerTile * needs.threads;
  const TileRequest request{mapping,
                            slot_bytes,
                            static_cast<int>(needs.slots),
                            static_cast<int>(needs.threads),
                            kCacheLineBytes / (layout.narrowest * slot_bytes / 2),
                            larger(kRowThreads, frame_threads)};
  const int64_t line_bytes = (needs.slots + kMaxPaddingSlots) * slot_bytes * buffers;
  const int64_t tile_bytes = smaller(kFusedTileBytes, max_shared_bytes);
  const int64_t limit = smaller(tile_bytes / line_bytes, lines / kMinFusedBlocks);
  const int64_t count = smaller(request.lines_for_two_blocks(limit), lines);
  int64_t threads = needs.threads;
  if (has_spare_threads(program)) {
    while (threads < needs.points && 2 * threads * count <= kMaxSpareThreads &&
           2 * threads * lines <= kBusyThreads) {
      threads *= 2;
    }
  }

  const TileSize tile = request.tile(count, threads);
  const int slots = tile.slots(request.line_slots);
  const int64_t shared_bytes = int64_t{buffers} * slots * slot_bytes;
  if (tile.threads() > max_threads || shared_bytes > max_shared_bytes) return {};

  const bool side_by_side = mapping != ThreadMapping::kAlong && count > 1;
  const bool has_long_runs =
      program.overlaps().empty() && side_by_side && program.batch.back() >= kMinTilesPerRun * count;
  const int64_t run = has_long_runs ? program.batch.back() : lines;
  const int64_t blocks = lines / run * ceil_div(run, count);
  const int64_t resident = larger(max_shared_bytes / (shared_bytes + kReservedSharedBytes), 1);
  // Loading lines that lie side by side takes long, and only a second block can work meanwhile. A
  // kernel that would mostly wait is refused if it has several buffers, so that the planner splits
  // it.
  const bool waits =
      resident * tile.threads() < kMinResidentThreads || (side_by_side && resident < 2);
  if (buffers > 1 && blocks > kMinFusedBlocks && waits) return {};
  const int64_t by_registers = larger(max_threads / round_up(tile.threads(), kWarp), 1);
  const int at_once =
      std::min({resident, by_registers, ceil_div(blocks, kMinFusedBlocks / 2), kMaxResidentBlocks});
  return GpuTile{tile, slots, run, blocks, shared_bytes, at_once};
}

}  // namespace jaxops
