// Chooses how many lines a block holds, and how they lie in shared memory. The line kernel, the
// STFTs and the fused kernels all choose here. Each adds only its own limit on the number of lines.
#pragma once

#include "cuda/device/fft/stages.cuh"
#include "cuda/tuning.h"

namespace jaxops {

JAXOPS_HOST_DEVICE constexpr int max_line_threads(int64_t point_bytes) {
  return point_bytes == 8 ? cuda_tuning::kMaxSingleThreads : cuda_tuning::kMaxDoubleThreads;
}

// Rounds down to a power of two, but not below 1.
JAXOPS_HOST_DEVICE constexpr int64_t floor_power_of_two(int64_t value) {
  return int64_t{1} << larger(ceil_log2(value + 1) - 1, 0);
}

// Slot s of line l lies at l * line_pitch + s * slot_pitch in shared memory.
struct TileSize {
  int lines, threads_per_line, line_pitch, slot_pitch;

  JAXOPS_HOST_DEVICE constexpr int threads() const { return lines * threads_per_line; }
  JAXOPS_HOST_DEVICE constexpr int slots(int line_slots) const {
    return lines * (slot_pitch > 1 ? line_slots : line_pitch);
  }
};

// Whether neighbouring threads take neighbouring points of a line, the same point of neighbouring
// lines, or the one and the other at different times.
enum class ThreadMapping { kAlong, kAcross, kBoth };

struct TileRequest {
  ThreadMapping mapping;
  int point_bytes, line_slots, line_threads;
  // Threads that run across lines want this many lines, since DRAM serves whole cache lines best.
  int64_t column_lines = kCacheLineBytes / point_bytes;
  // Threads that run only along lines want a block of this size.
  int64_t row_threads = cuda_tuning::kRowThreads;

  // Threads that run across lines want to use this much of each sector.
  int64_t sector_bytes = kSectorBytes;

  JAXOPS_HOST_DEVICE constexpr int64_t fewest_lines() const {
    return mapping == ThreadMapping::kAlong ? 1 : sector_bytes / point_bytes;
  }

  JAXOPS_HOST_DEVICE constexpr int64_t wanted_lines() const {
    const int64_t for_columns = larger(cuda_tuning::kColumnThreads / line_threads, column_lines);
    return larger(mapping == ThreadMapping::kAlong ? row_threads / line_threads : for_columns,
                  fewest_lines());
  }

  // Returns the wanted lines, cut down to a power of two that is at most `limit` and that leaves
  // registers for a second block on the multiprocessor, but never below `fewest_lines`.
  JAXOPS_HOST_DEVICE constexpr int64_t lines_for_two_blocks(int64_t limit) const {
    limit = smaller(limit, max_line_threads(point_bytes) / 2 / line_threads);
    return larger(floor_power_of_two(smaller(wanted_lines(), limit)), fewest_lines());
  }

  // Lays out that many lines, with that many threads each, so as to avoid bank conflicts.
  JAXOPS_HOST_DEVICE constexpr TileSize tile(int lines, int threads) const {
    if (mapping == ThreadMapping::kAcross && lines > 1) return {lines, threads, 1, lines};
    // Lines that share half a warp start as many banks apart as each has threads in it.
    const int apart = mapping == ThreadMapping::kBoth ? larger(16 / lines, 1) : threads;
    return {lines, threads, line_slots + (apart < 16 ? (apart - line_slots) & 15 : 0), 1};
  }
};

// Returns the line kernel's tile. `side_by_side` says that the neighbours in global memory are
// lines rather than points.
JAXOPS_HOST_DEVICE constexpr TileSize tile_size(int length, int first_radix, int point_bytes,
                                                bool side_by_side, int64_t max_lines = 1 << 30) {
  using namespace cuda_tuning;
  const int for_sectors =
      side_by_side ? 1 : smaller(ceil_div(length, 4), kSectorBytes / point_bytes);
  const int threads = larger(length / first_radix, for_sectors);
  const TileRequest request{side_by_side ? ThreadMapping::kAcross : ThreadMapping::kAlong,
                            point_bytes,
                            line_slots_of(length, first_radix),
                            threads,
                            smaller(kCacheLineBytes, kMaxLineBytes / length) / point_bytes,
                            length < kShortRowLength ? kShortRowThreads : kRowThreads};
  const int64_t most = smaller(request.wanted_lines(), max_lines);
  const int lines = side_by_side ? floor_power_of_two(most) : larger(most, 1);
  // If the block would have too many threads, each thread takes several butterflies.
  return request.tile(lines,
                      ceil_div(threads, ceil_div(threads, max_line_threads(point_bytes) / lines)));
}

}  // namespace jaxops
