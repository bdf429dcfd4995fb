#pragma once

#include <string>

#include "common/fusion/program.h"

namespace jaxops {

// The names that the generated source uses for one thread mapping: its tile type, and the suffix of
// its index variables.
struct MappingNames {
  const char *tile, *suffix;
};
constexpr MappingNames kStageMapping{"Tile", ""}, kAcrossMapping{"Tile::Across", "_across"};

struct GpuSection {
  // The statements for one tile of lines. They expect `Tile`, `exists`, and the line's indices
  // `i0`, `i1` and so on.
  std::string source;
  int shared_buffers;
  int next_transform;  // The transforms are numbered through the whole kernel.
};

GpuSection write_gpu_section(const Section& section, int first_transform);

}  // namespace jaxops
