"""The device that a cluster is planned for, and on a GPU the compiler of its kernels."""

import contextlib
import functools
import os
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType
from typing import NamedTuple

from jaxops._core import native
from jaxops._fourier.fft import Gpu


class Device(NamedTuple):
    shared_bytes: int  # Of a GPU's block, and 0 on the CPU.

    @property
    def is_gpu(self) -> bool:
        return self.shared_bytes > 0


def device_of(platform: str) -> Device:
    return Device(0 if platform == "cpu" else Gpu.present().shared_bytes)


def why_no_gpu_kernels() -> str:
    """A GPU that is not here is taken to have NVRTC."""
    gpu = native.local_gpu()
    return gpu[0].why_no_compiler(_architecture(*gpu)) if gpu else ""


def compile_ahead(source: str) -> None:
    """XLA would compile the kernels one after another, when the program first runs."""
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
