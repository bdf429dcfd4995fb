#pragma once

#include <string>

#include "common/fusion/program.h"

namespace jaxops {

struct GpuSection {
  // The statements for one tile of lines. They expect `Tile`, and `line_of`, which gives
  // whether a line of the tile `exists`, and its indices `i0`, `i1` and so on.
  std::string source;
  int shared_buffers;
  int next_transform;  // The transforms are numbered through the whole kernel.
};

GpuSection write_gpu_section(const Section& section, int first_transform);

}  // namespace jaxops
