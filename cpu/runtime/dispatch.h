// The boundary between portable code and the kernels, which are compiled once per instruction set.
#pragma once

#include <string>
#include <vector>

#include "common/banded/banded.h"
#include "common/filter/filter.h"
#include "common/fourier/dct.h"
#include "common/fourier/fft.h"
#include "common/fusion/program.h"
#include "common/movement/band_part.h"
#include "common/movement/diagonal.h"
#include "common/movement/transpose.h"
#include "common/signal/convolve.h"
#include "common/signal/stft.h"
#include "cpu/runtime/threads.h"

namespace jaxops {

struct Kernels {
  void (*band_part)(const BandPart&, const Threads&);
  void (*transpose)(const Transpose&, const Threads&);
  TransposePlan (*plan_transpose)(const Transpose&);
  void (*write_diagonals)(const WriteDiagonals&, const Threads&);
  void (*read_diagonals)(const ReadDiagonals&, const Threads&);
  void (*fft)(const Fft&, const Threads&);
  void (*dct)(const Dct&, const Threads&);
  void (*convolve)(const Convolve&, const Threads&);
  void (*stft)(const Stft&, const Threads&);
  void (*banded_operation)(const Banded&, const Threads&);
  void (*filter)(const Filter&, const Threads&);
  void (*fused)(const Fused&, const Threads&);
};

// Returns the instruction sets that were compiled and that this processor has, from the narrowest
// to the widest.
std::vector<std::string> instruction_sets();

// Makes the named instruction set the active one. By default, the widest is active.
void select_instruction_set(const std::string& name);
std::string active_instruction_set();
const Kernels& active_kernels();

}  // namespace jaxops
