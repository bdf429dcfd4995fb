// The functions that add each kind of Fourier pass to a plan.
#pragma once

#include "common/fourier/plan.h"
#include "cuda/runtime/plan.h"

namespace jaxops {

// Where a pass reads and writes, and what it shares with the other passes of its transform.
struct PassData {
  Address input, output;
  bool double_precision, inverse;
};

// The addresses of a transform's input, output and temporary, in the order of FftBuffer.
struct FftAddresses {
  Address of_buffer[3];

  Address operator[](FftBuffer buffer) const { return of_buffer[static_cast<int>(buffer)]; }
};

void add_lines_pass(Plan& plan, const FftPass& pass, const PassData& data);
void add_split_pass(Plan& plan, const FftPass& pass, const PassData& data);
void add_cufft_pass(Plan& plan, const FftPass& pass, const PassData& data);
void add_chained_passes(Plan& plan, const FftPass& first, const PassData& first_data,
                        const FftPass& second, const PassData& second_data);

// Returns how many blocks of the chain kernel the current device runs at once.
int64_t resident_chain_blocks();

}  // namespace jaxops
