// A crew runs one job at a time. Waking one of XLA's threads can take longer than a pass of a
// transform, so a thread that has helped with a job stays in its seat for a few microseconds. If
// another job follows, a single store starts all such threads on it.
//
// Each worker has a contiguous share, which it takes from the front. Then it helps with the others'
// shares, which it takes from the back:
//
//   | 0 0 0 0 0 0 0 0 | 1 1 1 1 1 1 0 0 |     worker 0 helped worker 1
//
// So workers stay far apart. They do not take what another has just prefetched, do not both clear a
// new huge page, and get much the same part of each job, which is then still in their own cache.
#pragma once

#include "cpu/runtime/threads.h"

namespace jaxops {

// Runs a job as worker 0 of a crew that has no other. Empty seats get threads from `schedule`.
void run_job(int workers, int64_t count, const Threads::Body& body,
             const Threads::Schedule& schedule);

}  // namespace jaxops
