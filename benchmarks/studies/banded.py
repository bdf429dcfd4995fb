"""Times banded solves beside SciPy on the host and XLA's tridiagonal solve, and their gradients."""

import functools
import re
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy
import scipy.linalg

import jaxops
from harness import machine, raw
from harness.case import case_name
from harness.timing import Contender, seconds_per_call
from jaxops import linalg

# A size has the number of systems, their unknowns, the half-width and the dtype. A GPU's batches
# are 16 times as large.
Size = tuple[int, int, int, str]

SOLVES = [
    (1, 1_000_000, 1, "float64"),
    (1, 1_000_000, 2, "float64"),
    (1, 200_000, 4, "float64"),
    (1, 100_000, 16, "float64"),
    (1024, 1024, 1, "float32"),
    (16384, 64, 1, "float32"),
    (32, 512, 1, "float64"),
    (8, 20_000, 1, "float64"),
    (512, 1000, 2, "float64"),
    (128, 2000, 4, "float32"),
    (32, 4000, 8, "float64"),
    (16, 4000, 16, "float64"),
]
DEFINITE_SOLVES = [
    (1, 1_000_000, 2, "float64"),
    (1, 100_000, 16, "float64"),
    (512, 1000, 2, "float64"),
]
LIKELIHOODS = [
    (1, 100_000, 2, "float64"),
    (1, 100_000, 4, "float64"),
    (1, 30_000, 16, "float64"),
    (64, 2000, 2, "float64"),
    (64, 2000, 8, "float64"),
    (16, 2000, 16, "float64"),
]


def _systems(
    count: int, size: int, lower: int, upper: int, dtype: str
) -> tuple[np.ndarray, np.ndarray]:
    """Draws diagonally dominant systems, since XLA does not pivot batches on a GPU."""
    rng = np.random.default_rng(0)
    ab, b = (
        rng.random((count, *shape), np.dtype(dtype))
        for shape in ((lower + upper + 1, size), (size, 1))
    )
    ab[:, upper] += 2 * (lower + upper)
    return ab, b


def _milliseconds(calls: dict[str, tuple[Any, ...]]) -> raw.Row:
    """Times each entry of `calls`, which holds a function and then its arguments."""
    contenders = {}
    for name, (function, *arguments) in calls.items():
        call = functools.partial(jax.jit(function), *jax.device_put(arguments))
        jax.block_until_ready(call())
        contenders[name] = Contender(call, jax.block_until_ready, "XLA")
    return {name: 1e3 * seconds for name, seconds in seconds_per_call(contenders).items()}


def _solve_row(
    solve: Callable[..., Any],
    in_scipy: Callable[..., Any],
    ab: np.ndarray,
    b: np.ndarray,
    **calls: Any,
) -> raw.Row:
    moved = np.zeros((ab.size + 2 * b.size) // 2, ab.dtype)
    row = _milliseconds({"jaxops": (solve, ab, b), "copy": (jaxops.transpose, moved), **calls})
    # SciPy solves one system after another, so a part of the batch is timed and scaled up.
    count, seconds = min(len(ab), max(2_000_000 // ab[0].size, 1)), []
    for _ in range(3):
        start = time.perf_counter()
        expected = [
            in_scipy(*pair, check_finite=False) for pair in zip(ab[:count], b[:count], strict=True)
        ]
        seconds.append(time.perf_counter() - start)
    np.testing.assert_allclose(solve(ab, b)[:count], expected, atol=100 * np.finfo(ab.dtype).eps)
    return row | {"SciPy": 1e3 * min(seconds) * len(ab) / count}


def _selected(
    sizes: Sequence[Size], scale: int, match: str
) -> Iterator[tuple[str, int, int, int, str]]:
    """Yields the name and the size of each case that matches, with its batch scaled."""
    for count, size, width, dtype in sizes:
        count *= scale if count > 1 else 1
        name = case_name(f"half-width {width},", (count, size), dtype)
        if re.search(match, name):
            yield name, count, size, width, dtype


def solves(scale: int, match: str) -> raw.Rows:
    rows = {}
    for name, count, size, width, dtype in _selected(SOLVES, scale, match):
        ab, b = _systems(count, size, width, width, dtype)
        calls = {}
        if width == 1:
            diagonals = [
                np.pad(ab[:, 2, :-1], ((0, 0), (1, 0))),
                ab[:, 1],
                np.pad(ab[:, 0, 1:], ((0, 0), (0, 1))),
            ]
            calls["XLA"] = (
                jax.lax.linalg.tridiagonal_solve,
                *(x if count > 1 else x[0] for x in (*diagonals, b)),
            )
        ours, theirs = (
            functools.partial(library.solve_banded, (width, width))
            for library in (linalg, scipy.linalg)
        )
        rows[name] = _solve_row(ours, theirs, ab, b, **calls)
    return rows


def definite_solves(scale: int, match: str) -> raw.Rows:
    rows = {}
    for name, count, size, width, dtype in _selected(DEFINITE_SOLVES, scale, match):
        systems = _systems(count, size, 0, width, dtype)
        rows[name] = _solve_row(linalg.solveh_banded, scipy.linalg.solveh_banded, *systems)
    return rows


def _log_likelihood(ab: jax.Array, y: jax.Array) -> jax.Array:
    factor = linalg.cholesky_banded(ab)
    return (
        -(y * linalg.cho_solve_banded((factor, False), y)).sum() / 2 - jnp.log(factor[:, -1]).sum()
    )


def gradients(scale: int, match: str) -> raw.Rows:
    rows = {}
    for name, count, size, width, dtype in _selected(LIKELIHOODS, scale, match):
        ab, y = _systems(count, size, 0, width, dtype)
        both = jax.value_and_grad(_log_likelihood, (0, 1))
        row = _milliseconds({"value": (_log_likelihood, ab, y), "with the gradient": (both, ab, y)})
        row["ratio"] = (row["with the gradient"] or 0) / (row["value"] or 1)
        rows[name] = row
    return rows


def measure(match: str) -> dict[str, raw.Record]:
    scale = 16 if machine.on_gpu() else 1
    with jax.enable_x64(True):
        rows = {
            "banded": solves(scale, match),
            "banded-definite": definite_solves(scale, match),
            "banded-gradient": gradients(scale, match),
        }
    versions = {"SciPy": scipy.__version__}
    return {name: raw.Record(unit="ms", cases=rows[name], versions=versions) for name in rows}
