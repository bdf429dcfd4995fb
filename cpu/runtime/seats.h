// Waking one of XLA's threads can take longer than a pass of a transform. So a thread that has
// helped with a job stays for a few microseconds, in case another follows. It waits in the seat of
// its worker's number, and so gets the same share of the next job, whose data is in its cache.
#pragma once

#include <memory>

#include "cpu/runtime/job.h"

namespace jaxops {

// Has a thread run job->work(worker): the one in that seat, or else one from `schedule`.
void call_worker(const std::shared_ptr<Job>& job, int worker, const Threads::Schedule& schedule);

}  // namespace jaxops
