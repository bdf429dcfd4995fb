"""Times sosfilt and its gradient, beside SciPy on the CPU and beside CuPy on a GPU."""

import functools
import importlib
import re
from typing import Any

import jax
import numpy as np
import scipy.signal

import jaxops
from harness import machine, raw
from harness.case import case_name
from harness.timing import Contender, seconds_per_call

# A size has the filter's order, the number of signals, their length and the dtype.
SIZES = [
    (8, 1, 2**20, "float32"),
    (8, 2, 48_000, "float32"),
    (8, 64, 48_000, "float32"),
    (8, 512, 16_384, "float32"),
    (8, 4096, 4096, "float32"),
    (8, 1, 2**20, "float64"),
    (8, 64, 48_000, "float64"),
    (2, 16, 480_000, "float32"),
    (32, 16, 48_000, "float32"),
]


def _energy(sos: jax.Array, x: jax.Array) -> jax.Array:
    return (jaxops.signal.sosfilt(sos, x) ** 2).sum()


def _peer(sos: np.ndarray, x: np.ndarray) -> dict[str, Contender]:
    if not machine.on_gpu():
        return {"SciPy": Contender(functools.partial(scipy.signal.sosfilt, sos, x), id, "SciPy")}
    try:
        cupy: Any = importlib.import_module("cupy")
    except ImportError:
        return {}
    sosfilt = importlib.import_module("cupyx.scipy.signal").sosfilt
    call = functools.partial(sosfilt, cupy.asarray(sos), cupy.asarray(x))
    return {"CuPy": Contender(call, lambda _: cupy.cuda.Device().synchronize(), "CuPy")}


def _row(order: int, count: int, length: int, dtype: str) -> raw.Row:
    sos = scipy.signal.butter(order, 0.2, output="sos").astype(dtype)
    x = np.random.default_rng(0).standard_normal((count, length), np.dtype(dtype))
    functions: dict[str, Any] = {
        "jaxops": jaxops.signal.sosfilt,
        "with the gradient": jax.value_and_grad(_energy, (0, 1)),
    }
    arguments = jax.device_put((sos, x))
    contenders = _peer(sos, x) | {
        name: Contender(functools.partial(jax.jit(f), *arguments), jax.block_until_ready, "XLA")
        for name, f in functions.items()
    }
    for contender in contenders.values():
        contender.wait(contender.call())
    expected = scipy.signal.sosfilt(sos.astype(float), x[-1])
    np.testing.assert_allclose(contenders["jaxops"].call()[-1], expected, atol=1e-3)
    return {name: 1e3 * seconds for name, seconds in seconds_per_call(contenders).items()}


def measure(match: str) -> dict[str, raw.Record]:
    sizes = {case_name(f"order {size[0]},", size[1:3], size[3]): size for size in SIZES}
    with jax.enable_x64(True):
        rows = {name: _row(*size) for name, size in sizes.items() if re.search(match, name)}
    peers = {peer for row in rows.values() for peer in row} & {"SciPy", "CuPy"}
    versions = {peer: importlib.import_module(peer.lower()).__version__ for peer in peers}
    return {"filters": raw.Record(unit="ms", cases=rows, versions=versions)}
