// How a fused kernel's lines are dealt out to a GPU's blocks and threads.
#pragma once

#include <optional>
#include <set>

#include "common/fusion/program.h"
#include "cuda/device/fft/tile_size.cuh"

namespace jaxops {

struct GpuTile : TileSize {
  int buffer_slots;
  int64_t run;  // Tiles start afresh after this many lines.
  int64_t blocks, shared_bytes;
  int blocks_per_multiprocessor;  // That the compiler is to leave registers for.
};

// Whether the lines are so few that each gets more threads than its first stage has butterflies.
bool has_spare_threads(const Program& program);

// Frames lie along their signal, but their spectra may lie side by side. The threads then run along
// the lines, and across them only in the maps of these phases.
std::set<int64_t> loops_across(const Program& program);

// None if that many buffers do not fit in `max_shared_bytes`, or leave the GPU too little to do.
std::optional<GpuTile> choose_tile(const Program& program, int buffers, int64_t max_shared_bytes);

}  // namespace jaxops
