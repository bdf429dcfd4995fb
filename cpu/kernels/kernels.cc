#include "cpu/kernels/kernels.h"

namespace jaxops::JAXOPS_ISA {

extern const Kernels kKernels{
    band_part, transpose, plan_transpose, write_diagonals,  read_diagonals, fft,
    dct,       convolve,  stft,           banded_operation, filter,         fused};

}  // namespace jaxops::JAXOPS_ISA
