// What a device gives the handlers. cpu/runtime/backend.cc and cuda/runtime/backend.cc each define
// execute_in.
#pragma once

#include "ffi/targets.h"

namespace jaxops {

class CallWorkspace;

// The device, for the length of one call. On a GPU everything is enqueued on the call's stream.
class Backend {
 public:
  // Memory that stays valid for the work of this call.
  virtual char* allocate(int64_t bytes) = 0;
  virtual void copy(char* to, const char* from, int64_t bytes) = 0;
  // The call has something to write, and its arrays are aligned and do not overlap its results.
  virtual void run(const Target& target, const Call& call, CallWorkspace& workspace) = 0;

 protected:
  ~Backend() = default;
};

// Executes the call on the device that XLA has chosen for it.
void execute_in(const ffi::Context& context, const Target& target, Call& call, const Array& spare);

// The caller owns the DiagnosticEngine: `ffi::Context::get` would point its result at a dead one.
template <class Service>
auto request(const ffi::Context& context, ffi::DiagnosticEngine& diagnostic) {
  auto service = ffi::CtxDecoding<Service>::Decode(context.api(), context.ctx(), diagnostic);
  if (!service) throw std::runtime_error(diagnostic.Result());
  return std::move(*service);
}

}  // namespace jaxops
