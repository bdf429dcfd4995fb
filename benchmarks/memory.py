"""Peak memory of jaxops and of XLA, output and library work space included, in outputs.

Each figure comes from a process of its own, because neither allocator can reset its peak.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import jax
import numpy as np

CONTENDERS = ("jaxops", "xla")


def _bytes_in_use() -> tuple[int, int]:
    """Now, and at the peak."""
    if stats := jax.devices()[0].memory_stats():
        return stats["bytes_in_use"], stats["peak_bytes_in_use"]
    fields = dict(re.findall(r"(\w+):\s+(\d+) kB", Path("/proc/self/status").read_text()))
    return 1024 * int(fields["VmRSS"]), 1024 * int(fields["VmHWM"])


def peak_in_outputs(suite: str, index: int, contender: str) -> tuple[str, float]:
    from suites import SUITES

    jax.config.update("jax_enable_x64", True)
    on_gpu = jax.default_backend() == "gpu"
    case = SUITES[suite](on_gpu)[index]
    inputs = jax.block_until_ready(
        [jax.device_put(np.ones(shape, case.dtype)) for shape in case.shapes]
    )
    options = {"xla_gpu_autotune_level": 0} if on_gpu else {}  # Tuning takes memory of its own.
    compiled = jax.jit(getattr(case, contender)).lower(*inputs).compile(options)
    if not on_gpu:
        Path("/proc/self/clear_refs").write_text("5")  # Forgets the compiler's peak.
    before, _ = _bytes_in_use()
    result = jax.block_until_ready(compiled(*inputs))
    return case.name, (_bytes_in_use()[1] - before) / sum(y.nbytes for y in jax.tree.leaves(result))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=["fft", "dct", "convolution"])
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        print(json.dumps(peak_in_outputs(options.suites[0], int(options.one[0]), options.one[1])))
        return

    from suites import SUITES

    def row(suite: str, index: int) -> str:
        commands = ([sys.executable, __file__, suite, "--one", str(index), c] for c in CONTENDERS)
        (name, ours), (_, theirs) = (json.loads(subprocess.check_output(c)) for c in commands)
        return f"| {name} | {ours:.2f} | {theirs:.2f} |"

    on_gpu = jax.default_backend() == "gpu"
    jobs = [(suite, i) for suite in options.suites for i in range(len(SUITES[suite](on_gpu)))]
    print("| case | jaxops | XLA |\n|---|--:|--:|")
    with ThreadPoolExecutor(8 if on_gpu else 2) as pool:
        print(*pool.map(lambda job: row(*job), jobs), sep="\n")


if __name__ == "__main__":
    main()
