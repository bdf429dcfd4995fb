// Coverage points: a kernel names each code path that it takes, so that the tests can show that
// they reach every one.
#pragma once

#include <string>
#include <vector>

namespace jaxops {

// Records that a coverage point was reached, if coverage is being recorded. `name` is a string
// literal of the form "group: path".
void cover(const char* name);

bool is_recording_coverage();
void start_coverage();
// Stops recording, and returns the names of the points that were reached.
std::vector<std::string> stop_coverage();

}  // namespace jaxops
