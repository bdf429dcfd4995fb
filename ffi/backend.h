// What a backend gives the handlers. cpu/runtime/backend.cc and cuda/runtime/backend.cc each define
// all of it.
#pragma once

#include "common/fourier/dct.h"
#include "common/fourier/fft.h"
#include "common/movement/band_part.h"
#include "common/movement/diagonal.h"
#include "common/movement/order_switch.h"
#include "common/movement/transpose.h"
#include "common/signal/convolve.h"
#include "xla/ffi/api/ffi.h"

namespace jaxops {

namespace ffi = xla::ffi;

// No problem that reaches these has an empty output.
void execute(const ffi::Context& context, const BandPart& problem);
void execute(const ffi::Context& context, const Transpose& problem);
void execute(const ffi::Context& context, const CudnnOrderSwitch& problem);
void execute(const ffi::Context& context, const WriteDiagonals& problem);
void execute(const ffi::Context& context, const ReadDiagonals& problem);
void execute(const ffi::Context& context, const Fft& problem);
void execute(const ffi::Context& context, const Dct& problem);
void execute(const ffi::Context& context, const Convolve& problem);

// The caller owns the DiagnosticEngine: `ffi::Context::get` would point its result at a dead one.
template <class Service>
auto request(const ffi::Context& context, ffi::DiagnosticEngine& diagnostic) {
  auto service = ffi::CtxDecoding<Service>::Decode(context.api(), context.ctx(), diagnostic);
  if (!service) throw std::runtime_error(diagnostic.Result());
  return std::move(*service);
}

}  // namespace jaxops
