#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "common/base/routes.h"
#include "ffi/handler.h"

namespace jaxops {

// Every handler as a capsule, keyed by its custom-call target.
inline nanobind::dict handler_capsules() {
  Handlers handlers;
  add_band_part_handlers(handlers);
  add_transpose_handlers(handlers);
  add_order_switch_handlers(handlers);
  add_diagonal_handlers(handlers);
  add_fft_handlers(handlers);
  add_dct_handlers(handlers);
  add_convolve_handlers(handlers);
  nanobind::dict capsules;
  for (const auto& [target, handler] : handlers) {
    capsules[target.c_str()] = nanobind::capsule(reinterpret_cast<void*>(handler));
  }
  return capsules;
}

inline void define_shared_functions(nanobind::module_& module) {
  module.def("handlers", handler_capsules);
  module.def("start_recording_routes", start_recording_routes);
  module.def("stop_recording_routes", stop_recording_routes);
}

}  // namespace jaxops
