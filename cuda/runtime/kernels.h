#pragma once

#include "common/fourier/dct.h"
#include "common/fourier/fft.h"
#include "common/movement/band_part.h"
#include "common/movement/diagonal.h"
#include "common/movement/order_switch.h"
#include "common/movement/transpose.h"
#include "common/signal/convolve.h"
#include "cuda/runtime/runtime.h"

namespace jaxops {

void band_part(const BandPart& problem, const Stream& stream);
void transpose(const Transpose& problem, const Stream& stream);
void cudnn_order_switch(const CudnnOrderSwitch& problem, const Stream& stream);
void write_diagonals(const WriteDiagonals& problem, const Stream& stream);
void read_diagonals(const ReadDiagonals& problem, const Stream& stream);
void fft(const Fft& problem, const Stream& stream);
void dct(const Dct& problem, const Stream& stream);
void convolve(const Convolve& problem, const Stream& stream);

// The parts of those that have files of their own.
void transpose_tiles(const Transpose& problem, TransposePlan plan, const Stream& stream);

struct PassData {
  const void* input;
  void* output;
  bool double_precision, inverse;
};
void run_lines_pass(const FftPass& pass, const PassData& data, const Stream& stream);
void run_chained_passes(const FftPass& first, const PassData& first_data, const FftPass& second,
                        const PassData& second_data, const Stream& stream);
void run_split_pass(const SplitPass& split, const PassData& data, void* between,
                    const Stream& stream);

}  // namespace jaxops
