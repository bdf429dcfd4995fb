"""Loads the native modules and registers their handlers with XLA."""

import contextlib
import ctypes
import importlib
import importlib.util
import os
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import jax

# In dependency order, relative to the `nvidia` namespace package.
_NVIDIA_LIBRARIES = (
    "cu13/lib/libnvJitLink.so.13",
    "cu13/lib/libcufft.so.12",
    "cudnn/lib/libcudnn.so.9",
)
_HOW_TO_BUILD = {
    "cpu": "reinstall jaxops with `pip install .`",
    "cuda": "reinstall jaxops with JAXOPS_CUDA=ON, which needs nvcc, cuFFT and cuDNN "
    "(see docs/install.md)",
}


@dataclass(frozen=True)
class Backend:
    """A native module, or the reason for its absence."""

    module: ModuleType | None
    why: str = ""


def _preload_nvidia_libraries() -> None:
    """Loads the copies in NVIDIA's wheels, which JAX prefers too, ahead of any system copy."""
    spec = importlib.util.find_spec("nvidia")
    for folder in (spec and spec.submodule_search_locations) or ():
        for library in _NVIDIA_LIBRARIES:
            # If no copy can be loaded, importing the module will name the missing library.
            with contextlib.suppress(OSError):
                ctypes.CDLL(str(Path(folder, library)))


def _load(platform: str) -> Backend:
    name = f"jaxops._{platform}"
    if importlib.util.find_spec(name) is None:
        return Backend(None, f"it was not built; {_HOW_TO_BUILD[platform]}")
    if platform == "cuda":
        _preload_nvidia_libraries()
    try:
        module = importlib.import_module(name)
    except ImportError as error:
        lacks_library = any(library in str(error) for library in ("libcufft", "libcudnn"))
        cure = 'run `pip install "jax[cuda13]"`' if lacks_library else _HOW_TO_BUILD[platform]
        return Backend(None, f"{error}; {cure}")
    for target, handler in module.handlers().items():
        jax.ffi.register_ffi_target(target, handler, "CUDA" if platform == "cuda" else platform)
        if platform == "cpu":
            jax.ffi.register_ffi_target_as_batch_partitionable(target)
    return Backend(module)


BACKENDS = {platform: _load(platform) for platform in ("cpu", "cuda")}


def cpu_module() -> ModuleType:
    backend = BACKENDS["cpu"]
    if backend.module is None:
        raise ImportError(f"jaxops: the CPU module is not loaded: {backend.why}")
    return backend.module


if _instruction_set := os.environ.get("JAXOPS_ISA"):
    try:
        cpu_module().select_instruction_set(_instruction_set)
    except ValueError as _error:
        raise ValueError(f"JAXOPS_ISA: {_error}") from None
