"""What the benchmarks run on. Importing this does not start JAX's backend."""

import functools
import os
import platform
import re
from pathlib import Path

import jax
import jaxlib

import jaxops
from harness import raw

THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def on_gpu() -> bool:
    return jax.default_backend() == "gpu"


def name() -> str:
    """Returns this machine's name in its raw files: "cpu", or a GPU's model such as "h100"."""
    if not on_gpu():
        return "cpu"
    model = re.search(r"\w*\d\w*", hardware())
    return model[0].lower() if model else "gpu"


def processor() -> str:
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    model = re.search(r"model name\s*: (.*)", text)
    return (model[1] if model else platform.processor()) + (" (AVX-512)" * ("avx512f" in text))


def hardware() -> str:
    return jax.devices()[0].device_kind if on_gpu() else f"{THREADS} cores, {processor()}"


def versions() -> dict[str, str]:
    differs = jaxlib.__version__ != jax.__version__
    named = {"jaxops": jaxops.__version__, "JAX": jax.__version__}
    return named | ({"jaxlib": jaxlib.__version__} if differs else {})


def origin(commit: str | None) -> raw.Origin:
    return raw.Origin(
        hardware=hardware(), commit=commit or raw.current_commit(), versions=versions()
    )


def output(suite: str, path: Path | None, commit: str | None) -> raw.Output:
    """Opens this machine's raw file for a suite. None stands for the default of either option."""
    return raw.Output(path or raw.FOLDER / f"{raw.stem_of(name(), suite)}.json", origin(commit))
