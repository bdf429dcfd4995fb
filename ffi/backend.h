// The interface that each device gives the handlers. cpu/runtime/backend.cc and
// cuda/runtime/backend.cc each define execute_in.
#pragma once

#include "ffi/targets.h"

namespace jaxops {

class CallWorkspace;

// A Backend stands for the device during one call. On a GPU, everything is enqueued on the call's
// stream.
class Backend {
 public:
  // Returns memory that stays valid until this call's work is done.
  virtual char* allocate(int64_t bytes) = 0;
  virtual void copy(char* to, const char* from, int64_t bytes) = 0;
  // Runs the call's kernel. The caller ensures that there is something to write, and that the
  // arrays are aligned and do not overlap the results.
  virtual void run(const Target& target, const Call& call, CallWorkspace& workspace) = 0;

 protected:
  ~Backend() = default;
};

// Executes the call on the device that XLA has chosen for it.
void execute_in(const ffi::Context& context, const Target& target, Call& call, const Array& spare);

// Fetches a service, such as the thread pool or the stream, from XLA's context. The caller owns the
// DiagnosticEngine, because `ffi::Context::get` would point its result at a destroyed one.
template <class Service>
auto request(const ffi::Context& context, ffi::DiagnosticEngine& diagnostic) {
  auto service = ffi::CtxDecoding<Service>::Decode(context.api(), context.ctx(), diagnostic);
  if (!service) throw std::runtime_error(diagnostic.Result());
  return std::move(*service);
}

}  // namespace jaxops
