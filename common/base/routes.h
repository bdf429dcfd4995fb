// Kernels name the route that they take, so that the tests can show that they reach every one.
#pragma once

#include <string>
#include <vector>

namespace jaxops {

// `name` is a literal, "group: route". Does nothing unless routes are being recorded.
void take_route(const char* name);

bool recording_routes();
void start_recording_routes();
std::vector<std::string> stop_recording_routes();

}  // namespace jaxops
