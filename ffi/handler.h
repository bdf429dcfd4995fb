// The functions that XLA calls. They turn its call frames into Calls, and exceptions into errors.
//
// A call may have one more result than its target: the spare result, an array of bytes that serves
// as workspace. Every capturable target is also registered as jaxops_<name>_capturable, which
// XLA may record into a CUDA graph. Its spare result must therefore cover the plan's needs, and its
// arrays must need no staging.
#pragma once

#include <functional>
#include <memory>

#include "ffi/targets.h"

namespace jaxops {

using Handler = std::unique_ptr<ffi::Ffi>;

// Runs `body`, and turns what it throws into an error that names the target.
ffi::Error guarded(const Target& target, const std::function<void()>& body);

// Decodes the arguments of a handler into a Call, with any number of operands and results.
class CallFrame final : public Attributes {
 public:
  CallFrame(const Target& target, ffi::RemainingArgs operands, ffi::RemainingRets results,
            ffi::Dictionary attributes);
  CallFrame(const CallFrame&) = delete;
  ~CallFrame();

  bool has(const char* name) const override { return attributes_.contains(name); }
  bool flag(const char* name) const override;
  int64_t integer(const char* name) const override;
  double real(const char* name) const override;
  Shape integers(const char* name) const override;
  std::vector<double> reals(const char* name) const override;
  std::vector<uint8_t> bytes(const char* name) const override;

  Call call{{}, {}, *this};
  Array spare{nullptr, {}, ffi::U8};

 private:
  ffi::Dictionary attributes_;
};

template <ffi::ExecutionStage Stage>
auto bind_any_call() {
  return ffi::Ffi::Bind<Stage>()
      .RemainingArgs()
      .RemainingRets()
      .Attrs()
      .template Ctx<ffi::Context>();
}

Handler bind_execute(const Target& target);
Handler bind_capturable_execute(const Target& target);

// XLA takes plain function pointers, so each target and stage needs a function of its own.
template <size_t Index, Handler (*Bind)(const Target&)>
XLA_FFI_Error* entry_point(XLA_FFI_CallFrame* frame) {
  static const ffi::Ffi* const handler = Bind(*kTargets[Index]).release();
  return handler->Call(frame);
}

}  // namespace jaxops
