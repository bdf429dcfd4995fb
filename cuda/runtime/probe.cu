#include "cuda/runtime/plan.h"
#include "cuda/runtime/probe.h"

namespace jaxops {
namespace {

__global__ void do_nothing() {}

}  // namespace

void probe_device() { prepare_kernel(reinterpret_cast<const void*>(do_nothing), 0); }

}  // namespace jaxops
