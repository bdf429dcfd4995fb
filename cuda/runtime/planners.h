// Each function adds to a plan the steps that solve a problem on the current device. They ignore
// the problem's pointers, and name the call's buffers by their roles.
#pragma once

#include "common/banded/banded.h"
#include "common/base/device.h"
#include "common/filter/filter.h"
#include "common/fourier/dct.h"
#include "common/fourier/fft.h"
#include "common/movement/band_part.h"
#include "common/movement/diagonal.h"
#include "common/movement/order_switch.h"
#include "common/movement/transpose.h"
#include "common/signal/convolve.h"
#include "common/signal/stft.h"
#include "cuda/runtime/plan.h"

namespace jaxops {

struct Fused;

void add_steps(Plan& plan, const BandPart& problem);
void add_steps(Plan& plan, const Transpose& problem);
void add_steps(Plan& plan, const CudnnOrderSwitch& problem);
void add_steps(Plan& plan, const WriteDiagonals& problem);
void add_steps(Plan& plan, const ReadDiagonals& problem);
void add_steps(Plan& plan, const Fft& problem, Address input = {Buffer::kOperand},
               Address output = {Buffer::kResult});
void add_steps(Plan& plan, const Dct& problem);
void add_steps(Plan& plan, const Convolve& problem);
void add_steps(Plan& plan, const Stft& problem);
void add_steps(Plan& plan, const Banded& problem);
void add_steps(Plan& plan, const Filter& problem);
void add_steps(Plan& plan, const Fused& problem);

Device describe_device();
int architecture();  // Returns the current device's compute capability, such as 90 for sm_90.

// Asking for the version of cuFFT or cuDNN loads that library, and throws if it cannot be loaded.
int cufft_version();
size_t cudnn_version();

}  // namespace jaxops
