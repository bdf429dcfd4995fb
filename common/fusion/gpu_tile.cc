#include "common/fusion/gpu_tile.h"

#include <algorithm>
#include <cmath>

#include "common/fusion/gpu_core.h"

namespace jaxops {
namespace {

using namespace cuda_tuning;

// The threads, slots and points that each line needs for the program's transforms. `are_possible`
// is false if a transform's length is too great.
struct LineNeeds {
  int64_t threads = 1, slots = 0, points = 0;
  bool are_possible = true;
};

LineNeeds needs_of(const Section& section) {
  LineNeeds needs{1, ceil_div(section.buffer_size, 2)};
  for (const auto& phase : section.phases) {
    const auto* const transform = std::get_if<TransformPhase>(&phase);
    if (transform == nullptr) continue;
    const int64_t length = transform->core_length();
    needs.are_possible &= transform->length <= kMaxGpuCoreLength;
    if (!needs.are_possible) break;
    const GpuCore core = gpu_core_of(transform->length, transform->kind);
    needs.threads = larger(needs.threads, core.threads());
    needs.slots = larger(needs.slots, core.slots());
    needs.points = larger(needs.points, length);
  }
  // A section without a transform gives each thread as many points as a transform would.
  if (needs.points == 0) needs.threads = ceil_div(needs.slots, kPointsPerThread);
  return needs;
}

// Sums up how the lines that some pointwise loops access lie in their arrays.
struct Layout {
  // The score is positive if most accesses are to lines that lie side by side.
  int64_t column_score = 0;
  int narrowest = 2;  // The least width, in real numbers, of the points of such lines.
  bool has_frames = false;

  void add(const LoopPhase& loop) {
    for (const Instruction& instruction : loop.instructions) {
      const Addresses& access = instruction.access;
      if (!is_move(instruction.opcode)) continue;
      if (access.strides.empty() || access.step == 0 || access.last_stride() == 0) continue;
      const int64_t stride = std::abs(access.last_stride()), step = std::abs(access.step);
      // Stores count for more, because the cache merges scattered loads but not scattered stores.
      const int weight = is_store(instruction.opcode) ? kScatteredStoreWeight : 1;
      column_score += (stride < step ? weight : -weight) * access.width * loop.count;
      if (stride < step) narrowest = smaller(narrowest, access.width);
      has_frames |= step == 1 && stride > 1 && stride < loop.count;
    }
  }
};

Layout layout_of(const Section& section) {
  Layout layout;
  layout.has_frames = !section.overlaps().empty();
  for (const auto& phase : section.phases) {
    if (const auto* const loop = std::get_if<LoopPhase>(&phase)) layout.add(*loop);
  }
  return layout;
}

int slot_bytes_of(const Arrays& arrays) { return arrays.double_precision ? 16 : 8; }

TileRequest request_of(const Section& section) {
  const LineNeeds needs = needs_of(section);
  const Layout layout = layout_of(section);
  const int slot_bytes = slot_bytes_of(section);
  const ThreadMapping mapping = !loops_across(section).empty() ? ThreadMapping::kBoth
                                : layout.column_score > 0      ? ThreadMapping::kAcross
                                                               : ThreadMapping::kAlong;
  // The more frames a tile holds, the smaller is the share of their sum that goes to its carry.
  const int64_t frame_threads = section.overlaps().empty() ? 0 : kFramesPerTile * needs.threads;
  // Long columns use only a part of each sector, or else their block would have too many threads.
  const int64_t most_lines = floor_power_of_two(max_line_threads(slot_bytes) / needs.threads);
  return {mapping,
          slot_bytes,
          static_cast<int>(needs.slots),
          static_cast<int>(needs.threads),
          kCacheLineBytes / (layout.narrowest * slot_bytes / 2),
          larger(kRowThreads, frame_threads),
          smaller(most_lines * slot_bytes, kSectorBytes)};
}

// Returns how many such blocks a multiprocessor's shared memory holds.
int64_t blocks_that_fit(const GpuBlock& block, int64_t max_shared_bytes) {
  return larger(max_shared_bytes / (block.shared_bytes + kReservedSharedBytes), 1);
}

// Returns how many such blocks a multiprocessor can run at once.
int64_t resident_blocks(const GpuBlock& block, int max_threads, int64_t max_shared_bytes) {
  const int64_t by_registers = larger(max_threads / round_up(block.threads(), kWarp), 1);
  return std::min({blocks_that_fit(block, max_shared_bytes), by_registers, kMaxResidentBlocks});
}

void set_blocks_per_multiprocessor(GpuBlock& block, int max_threads, int64_t max_shared_bytes) {
  block.blocks_per_multiprocessor = smaller(resident_blocks(block, max_threads, max_shared_bytes),
                                            ceil_div(block.blocks, kMinFusedBlocks / 2));
}

// Returns the fewest rows, from `least` up to `most`, whose threads nearly fill their warps.
int64_t rows_that_fill_warps(int64_t least, int64_t most, int64_t row_threads) {
  for (int64_t rows = least; rows <= most; ++rows) {
    if (rows * row_threads >= kMinShareOfWarps * round_up(rows * row_threads, kWarp)) return rows;
  }
  return least;
}

// Chooses the block of a program of one section, which holds one tile of its lines.
std::optional<GpuBlock> block_of_lines(const Section& section, int buffers,
                                       int64_t max_shared_bytes) {
  const LineNeeds needs = needs_of(section);
  const TileRequest request = request_of(section);
  const int64_t lines = product(section.batch);
  const int slot_bytes = request.point_bytes, max_threads = max_line_threads(slot_bytes);
  const int64_t line_bytes = (needs.slots + kMaxPaddingSlots) * slot_bytes * buffers;
  const int64_t tile_bytes = smaller(kFusedTileBytes, max_shared_bytes);
  const int64_t limit = smaller(tile_bytes / line_bytes, lines / kMinFusedBlocks);
  int64_t count = smaller(request.lines_for_two_blocks(limit), lines);
  if (request.mapping == ThreadMapping::kAlong) {
    const int64_t most = smaller(limit, max_threads / 2 / needs.threads);
    count = rows_that_fill_warps(count, most, needs.threads);
  }
  int64_t threads = needs.threads;
  if (has_spare_threads(section)) {
    while (threads < needs.points && 2 * threads * count <= kMaxSpareThreads &&
           2 * threads * lines <= kBusyThreads) {
      threads *= 2;
    }
  }

  const TileSize tile = request.tile(count, threads);
  const int slots = tile.slots(request.line_slots);
  const int64_t shared_bytes = int64_t{buffers} * slots * slot_bytes;
  if (tile.threads() > max_threads || shared_bytes > max_shared_bytes) return {};

  const bool side_by_side = request.mapping != ThreadMapping::kAlong && count > 1;
  const bool has_long_runs =
      section.overlaps().empty() && side_by_side && section.batch.back() >= kMinTilesPerRun * count;
  const int64_t run = has_long_runs ? section.batch.back() : lines;
  const int64_t blocks = lines / run * ceil_div(run, count);
  GpuBlock block{{{tile, slots, run}}, {}, blocks, shared_bytes, 0};
  const int64_t resident = blocks_that_fit(block, max_shared_bytes);
  // Loading lines that lie side by side takes long, and only a second block can work meanwhile. A
  // kernel that would mostly wait is refused if it has several buffers, so that the planner splits
  // it.
  const bool waits =
      resident * tile.threads() < kMinResidentThreads || (side_by_side && resident < 2);
  if (buffers > 1 && blocks > kMinFusedBlocks && waits) return {};
  // Accumulators must not cost so much of the multiprocessor that a separate reduction is faster.
  const bool is_crowded =
      resident < 2 || resident * tile.threads() < kMinAccumulatingShare * max_threads;
  if (section.repeats > 1 && is_crowded) return {};
  set_blocks_per_multiprocessor(block, max_threads, max_shared_bytes);
  return block;
}

// Chooses the block of a program of several sections, which holds one chunk. Every section must use
// the same number of threads, so this tries each number, and rates it by the share of the threads
// that have work and by how many of them a multiprocessor holds.
std::optional<GpuBlock> block_of_chunk(const Program& program, const std::vector<int>& buffers,
                                       int64_t max_shared_bytes) {
  const int slot_bytes = slot_bytes_of(program), max_threads = max_line_threads(slot_bytes);
  GpuBlock scratch{{}, {}, program.chunks, 0, 0};
  for (size_t i = program.first_scratch; i < program.arrays.size(); ++i) {
    scratch.scratch_offsets.push_back(scratch.shared_bytes);
    scratch.shared_bytes += round_up(program.arrays[i].size * slot_bytes / 2, 16);
  }
  std::vector<TileRequest> requests;
  for (const Section& section : program.sections) requests.push_back(request_of(section));

  std::optional<GpuBlock> best;
  double best_speed = 0;
  for (int threads = max_threads; threads > 0; --threads) {
    GpuBlock block = scratch;
    int64_t tile_bytes = 0, needed = 0, spent = 0;
    for (size_t i = 0; i < requests.size() && requests[i].line_threads <= threads; ++i) {
      int per_line = requests[i].line_threads;
      while (threads % per_line) ++per_line;
      const TileSize tile = requests[i].tile(threads / per_line, per_line);
      const int64_t lines = program.sections[i].lines_per_chunk();
      block.tiles.push_back({tile, tile.slots(requests[i].line_slots), lines});
      tile_bytes =
          larger(tile_bytes, int64_t{buffers[i]} * block.tiles[i].buffer_slots * slot_bytes);
      needed += lines * requests[i].line_threads;
      spent += ceil_div(lines, tile.lines) * round_up(threads, kWarp);
    }
    tile_bytes = round_up(tile_bytes, 16);
    block.shared_bytes += tile_bytes;
    if (block.tiles.size() < requests.size() || block.shared_bytes > max_shared_bytes) continue;
    for (int64_t& offset : block.scratch_offsets) offset += tile_bytes;
    set_blocks_per_multiprocessor(block, max_threads, max_shared_bytes);
    const double busy = static_cast<double>(needed) / spent;
    const double resident = block.blocks_per_multiprocessor * round_up(threads, kWarp);
    const int64_t possible = resident_blocks(block, max_threads, max_shared_bytes) * threads;
    const bool waits = possible < kMinResidentThreads || busy < kMinBusyShare;
    if (program.chunks > kMinFusedBlocks && waits) continue;
    // Blocks that each have a multiprocessor to themselves must fill the GPU several times over.
    if (blocks_that_fit(block, max_shared_bytes) == 1 && program.chunks < 2 * kMinFusedBlocks)
      continue;
    const double speed =
        busy * std::sqrt(resident) * (block.blocks_per_multiprocessor > 1 ? 1 : kSpeedOfLoneBlock);
    if (speed > best_speed) best = block, best_speed = speed;
  }
  return best;
}

}  // namespace

std::set<int64_t> loops_across(const Section& section) {
  std::set<int64_t> phases;
  if (!layout_of(section).has_frames) return phases;
  for (size_t phase = 0; phase < section.phases.size(); ++phase) {
    Layout own;
    if (const auto* const loop = std::get_if<LoopPhase>(&section.phases[phase])) own.add(*loop);
    if (own.column_score > 0) phases.insert(phase);
  }
  return phases;
}

std::vector<int> row_threads_of(const Section& section) {
  std::vector<int> threads(section.phases.size());
  const TileRequest request = request_of(section);
  const bool is_short = request.line_threads * request.point_bytes < kSectorBytes;
  if (!is_short || request.mapping != ThreadMapping::kAlong) return threads;
  for (size_t phase = 0; phase < section.phases.size(); ++phase) {
    const auto* const loop = std::get_if<LoopPhase>(&section.phases[phase]);
    for (size_t i = 0; loop && i < loop->instructions.size(); ++i) {
      const Addresses& access = loop->instructions[i].access;
      if (!section.moves_global(loop->instructions[i]) || access.step == 0 ||
          access.last_stride() == 0)
        continue;
      const int wanted = kSectorBytes / (access.width * request.point_bytes / 2);
      if (wanted > request.line_threads) threads[phase] = larger(threads[phase], wanted);
    }
  }
  return threads;
}

bool has_spare_threads(const Section& section) {
  const bool has_chunks = section.first_scratch < static_cast<int64_t>(section.arrays.size());
  return !has_chunks && 2 * product(section.batch) * needs_of(section).threads <= kBusyThreads;
}

std::optional<GpuBlock> choose_block(const Program& program, const std::vector<int>& buffers,
                                     int64_t max_shared_bytes) {
  for (const Section& section : program.sections) {
    const LineNeeds needs = needs_of(section);
    if (!needs.are_possible || product(section.batch) > INT32_MAX || needs.slots > max_shared_bytes)
      return {};
  }
  return program.sections.size() == 1
             ? block_of_lines(program.sections[0], buffers[0], max_shared_bytes)
             : block_of_chunk(program, buffers, max_shared_bytes);
}

}  // namespace jaxops
