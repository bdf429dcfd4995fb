// Writes the CUDA source by which a pointwise loop addresses arrays, and fetches its operands ahead
// of its arithmetic; see cuda/device/pointwise.cuh.
#pragma once

#include <string>

#include "common/fusion/program.h"

namespace jaxops {

// Throws unless all of the access's addresses are those of whole points.
void require_whole_points(const Addresses& access);

// Returns the expression for the offset of the point's line, in points. `suffix` types its numbers.
std::string line_offset(const Addresses& access, const char* suffix);

// Returns the expression for the element that a load or a store on an array has at point p.
std::string element(const Instruction& move, const Section& section);

// What a loop fetches. Each vector has an entry for each of its instructions.
struct Fetches {
  std::vector<int> positions;  // Where a load's value lies in `fetched`; -1 if it is not fetched.
  std::vector<bool> gives_an_address;  // Whether a gather that is fetched needs the instruction.
  int reals = 0, varying_reals = 0;    // The varying ones differ between the points of a line.
};

// A loop fetches all its loads from global memory, but for gathers whose input needs shared memory.
Fetches fetches_of(const LoopPhase& loop, const Section& section);

// Returns the statements that put a load's value into `fetched`, and the expression that reads it.
std::string fetch_of(const Instruction& load, int position, const Section& section);
std::string fetched_value(const Instruction& load, int position);

}  // namespace jaxops
