#pragma once

#include <nanobind/nanobind.h>

#include "ffi/handler.h"

namespace jaxops {

// Every handler as a capsule, keyed by its custom-call target.
inline nanobind::dict handler_capsules() {
  Handlers handlers;
  add_band_part_handlers(handlers);
  add_transpose_handlers(handlers);
  add_diagonal_handlers(handlers);
  add_fft_handlers(handlers);
  add_convolve_handlers(handlers);
  nanobind::dict capsules;
  for (const auto& [target, handler] : handlers) {
    capsules[target.c_str()] = nanobind::capsule(reinterpret_cast<void*>(handler));
  }
  return capsules;
}

}  // namespace jaxops
