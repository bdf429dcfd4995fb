// Recursive filters: cascades of sections in transposed direct form II, as SciPy runs them.
//
// All arrays have the shape [outer, length, inner], where only `length` differs between them. A
// section of order K has the coefficients b[0..K] and a[1..K], in that order, and K elements of
// state.
//
// Each sample waits for the one before, so a few long lines would leave most of a device idle. Such
// lines are cut into partitions, which run in three passes:
//
//   1. Each partition is filtered from a state of zero, and only its final state is kept.
//   2. A prefix sum joins those states into the true state at each boundary (see join.h).
//   3. Each partition is filtered again, from its true state.
//
// The first two passes have twice the signal's precision. Otherwise their errors could be far
// larger than those of a single run: the transients from a state of zero can dwarf the true states,
// and a constant signal gives all partitions the same errors, which the join adds up.
//
// A filter that grows too much for any join, as an unstable one does, is run once more on the whole
// line.
#pragma once

#include <vector>

#include "common/math/integers.h"

namespace jaxops {

struct FilterArray {
  char* data;
  int64_t length;
  bool is_shared;  // Whether all lines use the same elements, so that `outer` and `inner` are 1.
};

struct Filter {
  struct Input {
    FilterArray signal, state;
  };

  // The filter itself runs forwards, and its transpose backwards. The gradient does both: it
  // filters the signal again for the sections' inputs and outputs, and pulls the cotangents back.
  bool runs_forwards, runs_backwards;
  FilterArray coefficients;
  Input forward, backward;
  FilterArray output, final_state;
  FilterArray coefficient_cotangents;  // The gradient writes these for each line.
  int64_t lines, inner;
  int sections, order;
  bool is_complex, double_precision;

  JAXOPS_HOST_DEVICE bool is_gradient() const { return runs_forwards && runs_backwards; }
  JAXOPS_HOST_DEVICE int state_size() const { return sections * order; }
  JAXOPS_HOST_DEVICE int coefficient_count() const { return sections * (2 * order + 1); }

  // Returns the arrays in the order of a call's operands and results.
  std::vector<FilterArray*> arrays();
};

// Each line has `count` partitions of `length` samples, and then one with the rest, which may be
// empty. A line that is not cut has only that last partition.
struct Partitions {
  int64_t count = 0, length = 0;
};

// What the choice of partitions needs to know of a device. Times are in nanoseconds.
struct FilterCosts {
  int64_t lanes;           // The partitions in a lane batch.
  int64_t lane_batches;    // How many lane batches run at once.
  double step_time;        // A lane batch's time for one sample, apart from its arithmetic.
  double arithmetic_time;  // A lane batch's time for one real multiply-add.
  int64_t joins;           // How many joins run at once.
  int64_t join_chunk;      // A line with more partitions than this is shared between joins.
  double join_time;        // A join's time for one multiply-add in double precision.
  double fixed_time;       // The time to start the passes that cutting adds.
};

// Returns the partitions with which the filter is expected to be fastest.
Partitions choose_partitions(const Filter& filter, const FilterCosts& costs);

}  // namespace jaxops
