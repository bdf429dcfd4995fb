"""Peak memory of jaxops and of XLA, output and library workspace included.

Each figure comes from a process of its own, because neither allocator can reset its peak.
"""

import argparse
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np

from cases.suites import SUITES
from harness import machine, raw
from harness.case import Case
from harness.compiling import input_types, total_bytes
from reports import tables

CONTENDERS = ("jaxops", "XLA")
FEWEST_BYTES = 16_000_000  # Resident memory is too coarse to measure smaller arrays.
# The unit of each record. A program's output may be one number, so it is no yardstick.
UNITS = {"memory": "outputs", "program-memory": "MB"}


def _record_of(suite: str) -> str:
    return "program-memory" if suite == "programs" else "memory"


def _bytes_in_use() -> tuple[int, int]:
    """Now, and at the peak."""
    if stats := jax.devices()[0].memory_stats():
        return stats["bytes_in_use"], stats["peak_bytes_in_use"]
    fields = dict(re.findall(r"(\w+):\s+(\d+) kB", Path("/proc/self/status").read_text()))
    return 1024 * int(fields["VmRSS"]), 1024 * int(fields["VmHWM"])


def _is_measurable(case: Case) -> bool:
    with jax.enable_x64(case.x64):
        return machine.on_gpu() or total_bytes(input_types(case)) >= FEWEST_BYTES


def peak(suite: str, index: int, contender: str) -> float:
    on_gpu = machine.on_gpu()
    case = SUITES[suite](on_gpu)[index]
    jax.config.update("jax_enable_x64", case.x64)
    # They are made on the host, so that making them leaves no peak on the device.
    inputs = jax.tree.map(lambda x: jax.device_put(np.ones(x.shape, x.dtype)), input_types(case))
    jax.block_until_ready(inputs)
    options = {"xla_gpu_autotune_level": 0} if on_gpu else {}  # Tuning takes memory of its own.
    compiled = jax.jit(getattr(case, contender.lower())).lower(*inputs).compile(options)
    if not on_gpu:
        Path("/proc/self/clear_refs").write_text("5")  # Forgets the compiler's peak.
    before, _ = _bytes_in_use()
    result = jax.block_until_ready(compiled(*inputs))
    unit_bytes = 1e6 if UNITS[_record_of(suite)] == "MB" else total_bytes(result)
    return (_bytes_in_use()[1] - before) / unit_bytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=["programs", "fft", "dct", "convolution"])
    parser.add_argument("--match", default="", help="only the cases that match this expression")
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    raw.add_output_option(parser)
    options = parser.parse_args()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    if options.one:
        print(peak(options.suites[0], int(options.one[0]), options.one[1]))
        return

    def row(suite: str, index: int) -> raw.Row:
        command = [sys.executable, __file__, suite, "--one", str(index)]
        return {name: float(subprocess.check_output([*command, name])) for name in CONTENDERS}

    with ThreadPoolExecutor(8 if machine.on_gpu() else 2) as pool:
        jobs = {
            (suite, case.name): pool.submit(row, suite, index)
            for suite in options.suites
            for index, case in enumerate(SUITES[suite](machine.on_gpu()))
            if re.search(options.match, case.name) and _is_measurable(case)
        }
    if not jobs:
        parser.error(
            f"--match must match a case, on the CPU one of 16 MB or more, got {options.match!r}"
        )
    output = options.output or raw.path_of(machine.name())
    for name, unit in UNITS.items():
        rows = {case: job.result() for (s, case), job in jobs.items() if _record_of(s) == name}
        if rows:
            record = raw.Record(
                hardware=machine.hardware(), versions=machine.versions(), unit=unit, cases=rows
            )
            raw.save(output, name, record, partial=bool(options.match))
            print(f"\nIn {unit}:\n\n{tables.columns(rows)}")


if __name__ == "__main__":
    main()
