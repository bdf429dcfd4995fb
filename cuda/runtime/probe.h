#pragma once

namespace jaxops {

// Throws unless the module's kernels can run on the current device. They cannot if they were built
// for other GPUs, or for a newer driver.
void probe_device();

}  // namespace jaxops
