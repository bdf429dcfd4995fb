"""Times contenders against each other."""

import random
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from harness.case import Call
from harness.machine import on_gpu


class Contender(NamedTuple):
    call: Call
    wait: Callable[[Any], Any]  # Blocks until the result that it is given is ready.
    threads: str  # The library whose thread pool the call runs on.


# A burst is a run of calls that are timed together. Each pass times bursts of every contender, so
# that a contender's bursts are spread over the case's whole duration.
PASSES = 5
# A GPU's burst is longer, to hide the launch of its first call and the wait for its last.
CPU_BURST_SECONDS, GPU_BURST_SECONDS = 0.003, 0.008
# Within a pass, a fast CPU case is repeated until about this time is used.
CPU_PASS_SECONDS = 0.08


def _burst(contender: Contender, count: int) -> float:
    """Returns the seconds per call. A GPU's calls are queued back to back, to hide their launch."""
    call, wait, queued = contender.call, contender.wait, on_gpu()
    start = time.perf_counter()
    for i in range(count):
        result = call()
        if i + 1 == count or not queued:
            wait(result)
        del result
    return (time.perf_counter() - start) / count


def _wait_until_idle() -> None:
    """Waits for a pool's threads to stop spinning, or they would take the next library's cores."""
    pause = 0.002
    for _ in range(150):
        start = time.process_time()
        time.sleep(pause)
        if time.process_time() - start < pause / 4:
            return


def seconds_per_call(contenders: dict[str, Contender]) -> dict[str, float]:
    """Returns each contender's time.

    On a CPU, where other processes only ever add time, the best burst counts. On a GPU, the median
    burst counts.
    """
    pools: dict[str, list[str]] = {}
    for name, contender in contenders.items():
        pools.setdefault(contender.threads, []).append(name)

    def change_pool() -> None:
        if len(pools) > 1 and not on_gpu():
            _wait_until_idle()

    counts, round_seconds = {}, 0.0
    for names in pools.values():
        change_pool()
        for name in names:
            once = _burst(contenders[name], 1)
            if once < GPU_BURST_SECONDS:
                once = _burst(contenders[name], 3)
            count = (GPU_BURST_SECONDS if on_gpu() else CPU_BURST_SECONDS) / once
            counts[name] = min(max(int(count), 3 if on_gpu() else 1), 500)
            round_seconds += once * counts[name]
    rounds = 1 if on_gpu() else min(max(round(CPU_PASS_SECONDS / round_seconds), 1), 8)

    # Contenders take turns, so that a noisy neighbour slows them all alike. The order changes, so
    # that none always follows one that is still releasing its memory.
    order = random.Random(0)
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(PASSES):
        for names in order.sample(list(pools.values()), len(pools)):
            change_pool()
            for _ in range(rounds):
                for name in order.sample(names, len(names)):
                    times[name].append(_burst(contenders[name], counts[name]))
    summary = statistics.median if on_gpu() else min
    return {name: summary(bursts) for name, bursts in times.items()}
