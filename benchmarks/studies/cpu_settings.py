"""Times the same CPU cases under settings that each need a process of their own."""

import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from harness import raw

# These variables hold jaxops, XLA, MKL and PyTorch to one x86 instruction set.
INSTRUCTION_SETS = {
    "avx512": {"JAXOPS_ISA": "avx512"},
    "avx2": {
        "JAXOPS_ISA": "avx2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "ATEN_CPU_CAPABILITY": "avx2",
        "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    },
}
ONE_OF_EACH_KIND = r"band tril|T 4096|T reverse|1920|fft 4194304|^rfft2|dctn 2048|by 257"


def _run(arguments: Sequence[str], cores: Sequence[int] = (), **environment: str) -> raw.Record:
    """Runs run.py on some cores, by which XLA sizes its thread pool, and joins the suites."""
    with tempfile.TemporaryDirectory() as folder:
        script, output = Path(__file__).parents[1] / "run.py", Path(folder, "results.json")
        subprocess.run(
            # The caller records the commit, so the temporary file needs no real one.
            [sys.executable, script, *arguments, "--output", output, "--commit", "-"],
            env=os.environ | {"JAX_PLATFORMS": "cpu"} | environment,
            preexec_fn=functools.partial(os.sched_setaffinity, 0, cores) if cores else None,
            stdout=subprocess.DEVNULL,
            check=True,
        )
        first, *others = raw.load(output)["suites"].values()
    for record in others:
        first["cases"] |= record["cases"]
    return first


def _side_by_side(records: dict[str, raw.Record]) -> raw.Record:
    """Joins the records of several settings into one, whose keys read "<contender>, <setting>"."""
    rows = {
        case: {
            f"{name}, {setting}": record["cases"][case][name]
            for setting, record in records.items()
            for name in ("jaxops", "XLA")
        }
        for case in next(iter(records.values()))["cases"]
    }
    return raw.Record(unit="ms", cases=rows)


def fresh_pages(match: str) -> dict[str, raw.Record]:
    """Measures what fresh pages add to a call, around the size from which glibc maps them."""
    warm = ["around-32-mib", "--no-peers", "--match", match]
    default = [*warm, "--default-allocator"]
    records = {
        "Warm": _run(warm),
        "Default allocator": _run(default),
        "Default, without huge pages": _run(default, JAXOPS_HUGE_PAGES="0"),
    }
    return {"fresh-pages": _side_by_side(records)}


def threads(match: str) -> dict[str, raw.Record]:
    """Measures how the kernels scale with cores. Setting a process's affinity needs Linux."""
    cores = sorted(os.sched_getaffinity(0))
    counts = [2**power for power in range(len(cores).bit_length())]
    suites = ("movement", "fft", "dct", "convolution")
    arguments = [*suites, "--no-peers", "--match", match or ONE_OF_EACH_KIND]
    return {"threads": _side_by_side({str(n): _run(arguments, cores[:n]) for n in counts})}


def instruction_set(name: str, match: str) -> dict[str, raw.Record]:
    """Times the loops beside FFTW and MKL, with the contenders held to one instruction set."""
    return {f"loops-{name}": _run(["loops", "--match", match], (), **INSTRUCTION_SETS[name])}
