// Everything in this folder is compiled once per instruction set, in the namespace JAXOPS_ISA.
#pragma once

#include "cpu/runtime/dispatch.h"

namespace jaxops::JAXOPS_ISA {

void band_part(const BandPart& problem, const Threads& threads);
void transpose(const Transpose& problem, const Threads& threads);
TransposePlan plan_transpose(const Transpose& problem);
void write_diagonals(const WriteDiagonals& problem, const Threads& threads);
void read_diagonals(const ReadDiagonals& problem, const Threads& threads);
void fft(const Fft& problem, const Threads& threads);
void dct(const Dct& problem, const Threads& threads);
void convolve(const Convolve& problem, const Threads& threads);
void stft(const Stft& problem, const Threads& threads);
void banded_operation(const Banded& problem, const Threads& threads);
void filter(const Filter& problem, const Threads& threads);
void fused(const Fused& problem, const Threads& threads);

}  // namespace jaxops::JAXOPS_ISA
