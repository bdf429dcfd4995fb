"""The peers that are installed, each on as many threads as JAX has, and their arrays."""

import contextlib
import importlib
import os
from typing import Any

import jax
import numpy as np

from harness.machine import THREADS, on_gpu

_MODULES = {
    "PyTorch": "torch",
    "SciPy": "scipy",
    "oaconvolve": "scipy",
    "ducc0": "ducc0",
    "FFTW": "pyfftw",
    "MKL": "mkl_fft",
}
_loaded: dict[str, Any] = {}


def load(wanted: set[str]) -> None:
    """Imports the wanted peers that are installed. That takes seconds, so others are left out."""
    os.environ["MKL_NUM_THREADS"] = str(THREADS)
    # MKL's threads spin for this many milliseconds after a call. That bridges the gap between the
    # calls of a burst, and the default of 200 would only make the next contender wait.
    os.environ.setdefault("KMP_BLOCKTIME", "5")
    for peer, module in _MODULES.items():
        if peer in wanted and peer not in _loaded and (peer == "PyTorch" or not on_gpu()):
            with contextlib.suppress(ImportError):
                _loaded[peer] = importlib.import_module(module)
    if torch := _loaded.get("PyTorch"):
        torch.set_num_threads(THREADS)
        if on_gpu() and not torch.cuda.is_available():
            del _loaded["PyTorch"]


def is_loaded(peer: str) -> bool:
    return peer in _loaded


def get(peer: str) -> Any:
    return _loaded[peer]


def versions(wanted: set[str]) -> dict[str, str]:
    wrappers = {"FFTW": "pyFFTW", "MKL": "mkl_fft", "oaconvolve": "SciPy"}
    return {
        wrappers.get(peer, peer): str(_loaded[peer].__version__)
        for peer in _MODULES
        if peer in wanted and peer in _loaded
    }


def from_jax(peer: str, x: jax.Array) -> Any:
    return get(peer).from_dlpack(x) if peer == "PyTorch" else np.asarray(x)


def to_jax(peer: str, y: Any) -> jax.Array:
    wait(peer)
    return jax.dlpack.from_dlpack(y.contiguous()) if peer == "PyTorch" else jax.numpy.asarray(y)


def wait(peer: str) -> None:
    if peer == "PyTorch" and on_gpu():
        get(peer).cuda.synchronize()
