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


torch: Any = None
scipy: Any = None
ducc0: Any = None


def load() -> None:
    """Importing them takes seconds, so it waits until they are wanted."""
    global torch, scipy, ducc0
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
    wait(peer)
    return jax.dlpack.from_dlpack(y) if peer == "PyTorch" else jax.numpy.asarray(y)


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


def dctn(axes: tuple[int, ...]) -> dict[str, Callable[..., Any]]:
    return {
        "SciPy": lambda x: scipy.fft.dctn(x, axes=axes, workers=THREADS),
        "ducc0": lambda x: ducc0.fft.dct(x, 2, axes=axes, nthreads=THREADS),
    }


def window(
    shape: tuple[int, ...], taps: tuple[int, ...], mode: str, axes: tuple[int, ...]
) -> tuple[slice, ...]:
    """The part of a full convolution that the mode "same" or "causal" keeps."""
    starts = [(m - 1) // 2 if mode == "same" and i in axes else 0 for i, m in enumerate(taps)]
    return tuple(slice(start, start + n) for start, n in zip(starts, shape, strict=True))


def convolution(axes: tuple[int, ...]) -> dict[str, Callable[..., Any]]:
    def with_scipy(function: str) -> Callable[..., Any]:
        def convolve(x: np.ndarray, taps: np.ndarray) -> np.ndarray:
            with scipy.fft.set_workers(THREADS):
                return getattr(scipy.signal, function)(x, taps, "same", axes)

        return convolve

    return {"SciPy": with_scipy("fftconvolve"), "oaconvolve": with_scipy("oaconvolve")}
