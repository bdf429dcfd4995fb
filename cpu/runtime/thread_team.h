// A thread team runs one job, which is a parallel loop, at a time. Waking one of XLA's threads can
// take longer than a pass of a transform, so a thread that has helped with a job waits in its
// worker slot for a few microseconds. If another job follows, a single store starts all waiting
// threads on it.
//
// A job is cut into work chunks. Each worker has a contiguous share of them, which it takes from
// the front. Then it helps with the other workers' shares, which it takes from the back:
//
//   | 0 0 0 0 0 0 0 0 | 1 1 1 1 1 1 0 0 |     worker 0 helped worker 1
//
// This keeps workers far apart in memory. They do not take what another has just prefetched, do not
// both clear a new huge page, and get much the same part of each job, which is then still in their
// own cache.
#pragma once

#include "cpu/runtime/threads.h"

namespace jaxops {

// Runs a job on an idle thread team, with the caller as worker 0. Empty worker slots get threads
// from `schedule`.
void run_job(int workers, int64_t count, const Threads::Body& body,
             const Threads::Schedule& schedule);

}  // namespace jaxops
