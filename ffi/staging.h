// Every call passes through execute() on its way to a kernel, and is staged there if it has to be.
//
// XLA may fuse a slice or an in-place update into a custom call, and then hands over pointers into
// larger buffers. An array can start at any element, and a result can be an operand's own memory:
//
//   x.at[1].set(transpose(x[1]))    | x[0] |  x[1] = operand = result  | x[2] |
//
// Kernels assume aligned arrays and results of their own. An array that breaks either rule is
// staged: the kernel works on a copy of it in workspace. All others are used where they lie.
#pragma once

#include "ffi/backend.h"

namespace jaxops {

// The workspace of one call. It comes from the call's spare result while that lasts, and then from
// the backend's allocator, which a CUDA graph could not replay.
class CallWorkspace {
 public:
  // Returns how much of the spare result one take(bytes) uses up.
  static int64_t room_for(int64_t bytes) { return bytes == 0 ? 0 : bytes + kWorkAlignment; }

  CallWorkspace(Backend& backend, const Array& spare)
      : backend_(backend), next_(spare.data), left_(spare.data ? spare.bytes() : 0) {}

  // Returns `bytes` of workspace, aligned to kWorkAlignment.
  char* take(int64_t bytes);

 private:
  Backend& backend_;
  char* next_;
  int64_t left_;
};

void execute(Backend& backend, const Target& target, Call& call, const Array& spare);

}  // namespace jaxops
