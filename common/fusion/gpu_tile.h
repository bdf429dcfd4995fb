// Chooses how a fused kernel's lines are mapped onto a GPU's blocks and threads.
#pragma once

#include <optional>
#include <set>

#include "common/fusion/program.h"
#include "cuda/device/fft/tile_size.cuh"

namespace jaxops {

struct GpuTile : TileSize {
  // The size of one shared buffer, in complex points.
  int buffer_slots;
  int64_t run;  // The lines come in runs of this many, and no tile holds lines of two runs.
};

struct GpuBlock {
  std::vector<GpuTile> tiles;  // One for each section. All have the same number of threads.
  Shape scratch_offsets;       // Where each scratch array starts in shared memory, in bytes.
  int64_t blocks, shared_bytes;
  int blocks_per_multiprocessor;  // The compiler is asked to leave registers for this many.

  int threads() const { return tiles[0].threads(); }
};

// Whether the lines are so few that each gets more threads than its first stage has butterflies.
bool has_spare_threads(const Section& section);

// Returns the phases whose pointwise loops run their threads across the lines, in a kernel whose
// threads otherwise run along them. That happens with frames, which are contiguous in their signal
// while their spectra may lie side by side.
std::set<int64_t> loops_across(const Section& section);

// Returns for each phase how many threads its pointwise loop needs on each row, to fill a sector of
// global memory. That is 0 unless the rows are so short that their stages have too few.
std::vector<int> row_threads_of(const Section& section);

// Returns the block for a kernel whose sections have that many shared buffers. Returns nothing if
// it does not fit in `max_shared_bytes`, or if the GPU would run too few threads at once.
std::optional<GpuBlock> choose_block(const Program& program, const std::vector<int>& buffers,
                                     int64_t max_shared_bytes);

}  // namespace jaxops
