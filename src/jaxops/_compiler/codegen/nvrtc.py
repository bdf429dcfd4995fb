"""Starts the compilation of a GPU's kernels by NVRTC, which the CUDA module carries out."""

import contextlib
import functools
import os
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType

from jaxops._core import native, nvidia


def why_unavailable() -> str:
    """Returns why NVRTC cannot compile for this process's GPU; nothing if it can or has none."""
    if gpu := native.local_gpu():
        architecture = _architecture(*gpu)
        try:
            gpu[0].check_compiler(architecture)
        except RuntimeError as error:
            return f"{error}; run `{nvidia.install_command()}`"
    return ""


def compile_ahead(source: str) -> None:
    """Compiles in the background, since XLA would take the kernels one by one on the first run."""
    if gpu := native.local_gpu():
        architecture = _architecture(*gpu)
        # Once the main thread has ended, the pool refuses work. The call then compiles by itself.
        with contextlib.suppress(RuntimeError):
            _compilers().submit(gpu[0].compile_ahead, source, architecture)


@functools.cache
def _architecture(module: ModuleType, ordinal: int) -> int:
    return module.architecture(ordinal)


@functools.cache
def _compilers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="jaxops-nvrtc")
