"""The libraries other than JAX, where they are installed, each on as many threads as JAX has."""

import importlib
import os
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
ON_GPU = jax.default_backend() == "gpu"
TORCH_MAX_RANK = 25 if ON_GPU else 64


def _optional(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


torch, scipy, ducc0 = map(_optional, ("torch", "scipy", "ducc0"))
if torch:
    torch.set_num_threads(THREADS)


def is_available(peer: str) -> bool:
    if peer == "PyTorch":
        return torch is not None and (not ON_GPU or torch.cuda.is_available())
    return not ON_GPU and (ducc0 if peer == "ducc0" else scipy) is not None


def versions() -> str:
    return ", ".join(f"{m.__name__} {m.__version__}" for m in (jax, torch, scipy, ducc0) if m)


def from_jax(peer: str, x: jax.Array) -> Any:
    return torch.from_dlpack(x) if peer == "PyTorch" else np.asarray(x)


def to_jax(peer: str, y: Any) -> jax.Array:
    return jax.dlpack.from_dlpack(y, copy=True) if peer == "PyTorch" else jax.numpy.asarray(y)


def wait(peer: str) -> None:
    if peer == "PyTorch" and ON_GPU:
        torch.cuda.synchronize()


def fft(
    function: str, shape: tuple[int, ...], axes: tuple[int, ...]
) -> dict[str, Callable[..., Any]]:
    def with_ducc0(x: np.ndarray) -> np.ndarray:
        inverse = function.startswith("i")
        options = {"axes": axes, "forward": not inverse, "inorm": 2 * inverse, "nthreads": THREADS}
        if function == "irfftn":
            return ducc0.fft.c2r(x, lastsize=2 * (shape[axes[-1]] - 1), **options)
        return (ducc0.fft.r2c if function == "rfftn" else ducc0.fft.c2c)(x, **options)

    return {
        # JAX must return a row-major array, so PyTorch is asked for one too.
        "PyTorch": lambda x: getattr(torch.fft, function)(x, dim=axes).contiguous(),
        "SciPy": lambda x: getattr(scipy.fft, function)(x, axes=axes, workers=THREADS),
        "ducc0": with_ducc0,
    }
