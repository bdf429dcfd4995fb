#pragma once

#include <list>

#include "cpu/runtime/memory.h"
#include "cpu/runtime/threads.h"
#include "ffi/backend.h"

namespace jaxops {

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(Threads threads) : threads_(std::move(threads)) {}

  char* allocate(int64_t bytes) override;
  void copy(char* to, const char* from, int64_t bytes) override;
  void run(const Target& target, const Call& call, CallWorkspace& workspace) override;

 private:
  Threads threads_;
  std::list<Scratch> allocations_;
};

}  // namespace jaxops
