"""Measures the peak memory of jaxops and of XLA, output and library workspace included.

Each figure comes from a process of its own, because neither allocator can reset its peak.
"""

import re
from pathlib import Path
from typing import Any

import jax

from cases.suites import select
from harness import machine, raw
from harness.case import Case, Function
from harness.compiling import input_types, total_bytes
from studies import fresh_process

FEWEST_BYTES = 16_000_000  # Resident memory is too coarse to measure smaller arrays.
SUITES = ("fft", "dct", "convolution")


def _bytes_in_use() -> tuple[int, int]:
    """Returns the bytes that are in use now, and the most that have been."""
    if stats := jax.devices()[0].memory_stats():
        return stats["bytes_in_use"], stats["peak_bytes_in_use"]
    fields = dict(re.findall(r"(\w+):\s+(\d+) kB", Path("/proc/self/status").read_text()))
    return 1024 * int(fields["VmRSS"]), 1024 * int(fields["VmHWM"])


def _is_measurable(case: Case) -> bool:
    with jax.enable_x64(case.x64):
        return machine.on_gpu() or total_bytes(input_types(case)) >= FEWEST_BYTES


def _peak(function: Function, inputs: list[Any]) -> float:
    on_gpu = machine.on_gpu()
    options = {"xla_gpu_autotune_level": 0} if on_gpu else {}  # Tuning takes memory of its own.
    compiled = jax.jit(function).lower(*inputs).compile(options)
    if not on_gpu:
        Path("/proc/self/clear_refs").write_text("5")  # Linux forgets the compiler's peak.
    before, _ = _bytes_in_use()
    result = jax.block_until_ready(compiled(*inputs))
    return (_bytes_in_use()[1] - before) / total_bytes(result)


def measure(match: str) -> dict[str, raw.Record]:
    cases = {
        case.name: (suite, case.name)
        for suite in SUITES
        for case in select(suite, machine.on_gpu(), match).cases
        if _is_measurable(case)
    }
    return {"memory": fresh_process.collect(__name__, cases, "outputs", min(machine.THREADS, 8))}


if __name__ == "__main__":
    fresh_process.serve(_peak)
