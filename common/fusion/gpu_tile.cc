#include "common/fusion/gpu_tile.h"

#include <algorithm>
#include <cstdlib>

#include "common/math/radices.h"
#include "cuda/device/fft/stages.cuh"
#include "cuda/tuning.h"

namespace jaxops {
namespace {

using namespace cuda_tuning;

// What the transforms ask of each line.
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
    needs.slots = larger(needs.slots, radices.first() * part_pitch_of(length / radices.first()));
    needs.points = larger(needs.points, length);
  }
  return needs;
}

// How the lines of some maps lie in their arrays.
struct Layout {
  int64_t votes = 0;  // Positive if most points lie side by side.
  int narrowest = 2;  // The least width of those that do.
  bool has_frames = false;

  void add(const LoopPhase& map) {
    for (const Instruction& instruction : map.instructions) {
      const Addresses& access = instruction.access;
      if (access.strides.empty() || access.step == 0 || access.strides.back() == 0) continue;
      const int64_t stride = std::abs(access.strides.back()), step = std::abs(access.step);
      // The cache gathers scattered loads, but not scattered stores.
      const int weight = is_store(instruction.opcode) ? kScatteredStoreWeight : 1;
      votes += (stride < step ? weight : -weight) * access.width * map.count;
      if (stride < step) narrowest = smaller(narrowest, access.width);
      has_frames |= step == 1 && stride > 1 && stride < map.count;
    }
  }
};

Layout layout_of(const Program& program) {
  Layout layout;
  layout.has_frames = !program.overlaps().empty();
  for (const auto& phase : program.phases) {
    if (const auto* const map = std::get_if<LoopPhase>(&phase)) layout.add(*map);
  }
  return layout;
}

}  // namespace

std::set<int64_t> maps_across(const Program& program) {
  std::set<int64_t> phases;
  if (!layout_of(program).has_frames) return phases;
  for (size_t phase = 0; phase < program.phases.size(); ++phase) {
    Layout own;
    if (const auto* const map = std::get_if<LoopPhase>(&program.phases[phase])) own.add(*map);
    if (own.votes > 0) phases.insert(phase);
  }
  return phases;
}

bool has_spare_threads(const Program& program) {
  return 2 * product(program.batch) * needs_of(program).threads <= kBusyThreads;
}

std::optional<GpuTile> choose_tile(const Program& program, int buffers, int64_t max_shared_bytes) {
  const LineNeeds needs = needs_of(program);
  const Layout layout = layout_of(program);
  const bool is_dealt_twice = !maps_across(program).empty();
  const int64_t lines = product(program.batch), slot_bytes = program.double_precision ? 16 : 8;
  const int64_t beside_bytes =
      layout.votes > 0 || is_dealt_twice ? layout.narrowest * slot_bytes / 2 : 0;
  const int64_t max_threads = program.double_precision ? kMaxDoubleThreads : kMaxSingleThreads;
  if (!needs.are_possible || lines > INT32_MAX) return {};

  // Lines side by side fill at least a sector of complex points, and at best a cache line.
  const int64_t line_bytes = (needs.slots + kMaxPaddingSlots) * slot_bytes * buffers;
  const int64_t fewest = beside_bytes ? smaller(kSectorBytes / slot_bytes, lines) : 1;
  // The more frames a tile holds, the less of their sums goes to its tail.
  const int64_t row_threads = program.overlaps().empty()
                                  ? kRowThreads
                                  : larger(kRowThreads, kFramesPerTile * needs.threads);
  const int64_t wanted =
      beside_bytes ? larger(kCacheLineBytes / beside_bytes, kColumnThreads / needs.threads)
                   : row_threads / needs.threads;
  const auto suits = [&](int64_t count) {
    return count <= wanted && count * needs.threads <= max_threads / 2 &&
           count * line_bytes <= kFusedTileBytes && count * kMinFusedBlocks <= lines;
  };
  int64_t count = fewest, threads = needs.threads;
  while (suits(2 * count)) count *= 2;
  if (has_spare_threads(program)) {
    while (threads < needs.points && 2 * threads * count <= kMaxSpareThreads &&
           2 * threads * lines <= kBusyThreads) {
      threads *= 2;
    }
  }

  const int64_t pitch =
      is_dealt_twice ? line_pitch_across(needs.slots, count) : line_pitch_of(needs.slots, threads);
  const bool side_by_side = beside_bytes > 0 && count > 1;
  const bool interleaves = side_by_side && !is_dealt_twice;
  const int64_t slots = count * (interleaves ? needs.slots : pitch);
  const int64_t shared_bytes = buffers * slots * slot_bytes, block_threads = count * threads;
  if (block_threads > max_threads || shared_bytes > max_shared_bytes) return {};

  const bool has_long_runs =
      program.overlaps().empty() && side_by_side && program.batch.back() >= kMinTilesPerRun * count;
  const int64_t run = has_long_runs ? program.batch.back() : lines;
  const int64_t blocks = lines / run * ceil_div(run, count);
  const int64_t resident = larger(max_shared_bytes / (shared_bytes + kReservedSharedBytes), 1);
  // The loads of lines side by side take long, and only a second block can work meanwhile.
  const bool waits =
      resident * block_threads < kMinResidentThreads || (side_by_side && resident < 2);
  if (buffers > 1 && blocks > kMinFusedBlocks && waits) return {};
  const int64_t by_registers = larger(max_threads / round_up(block_threads, kWarp), 1);
  return GpuTile{
      static_cast<int>(count),
      static_cast<int>(threads),
      static_cast<int>(interleaves ? 1 : pitch),
      static_cast<int>(interleaves ? count : 1),
      static_cast<int>(slots),
      run,
      blocks,
      shared_bytes,
      static_cast<int>(std::min(
          {resident, by_registers, ceil_div(blocks, kMinFusedBlocks / 2), kMaxResidentBlocks}))};
}

}  // namespace jaxops
