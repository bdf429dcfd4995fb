"""Times first calls, which trace, compile, plan and run, in new processes with empty caches."""

import re
import time
from typing import Any

import jax

from cases.suites import SUITES
from harness import machine, raw
from harness.case import Function
from studies import fresh_process

# The first case of each of these suites stands for the single operations.
OPERATIONS = ("loops", "fft", "dct", "convolution", "stft", "movement")


def _seconds(function: Function, inputs: list[Any]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(jax.jit(function)(*inputs))
    return time.perf_counter() - start


def measure(match: str) -> dict[str, raw.Record]:
    gpu = machine.on_gpu()
    chosen = [(suite, suite, case) for suite in raw.WHOLE_PROGRAMS for case in SUITES[suite](gpu)]
    chosen += [("operations", suite, SUITES[suite](gpu)[0]) for suite in OPERATIONS]
    cases = {
        f"{group}: {case.name}": (suite, case.name)
        for group, suite, case in chosen
        if re.search(match, case.name)
    }
    # XLA and jaxops both compile on several threads, so each process is left two cores.
    processes = max(machine.THREADS // 2, 1)
    return {"first-calls": fresh_process.collect(__name__, cases, "s", processes, cold=True)}


if __name__ == "__main__":
    fresh_process.serve(_seconds)
