"""Measures how far one array is from another."""

import math
from typing import Any

import jax
import numpy as np


def difference(ours: Any, reference: Any) -> float:
    """Returns `max|a - b| / max|b|`, or infinity if the two differ in their NaNs or infinities."""
    a, b = _on_host(ours), _on_host(reference)
    if a.dtype == jax.dtypes.float0 or np.array_equal(a, b):
        return 0.0
    a, b = (x.astype(np.complex128 if x.dtype.kind == "c" else np.float64) for x in (a, b))
    is_finite = np.isfinite(a) & np.isfinite(b)
    if not _are_alike(a[~is_finite], b[~is_finite]):
        return math.inf
    a, b = a[is_finite], b[is_finite]
    if np.array_equal(a, b):
        return 0.0
    # Both are scaled first, since their difference and their magnitudes could overflow.
    scale = max(np.abs(b.real).max(), np.abs(b.imag).max())
    if not scale:
        return math.inf
    with np.errstate(over="ignore"):
        return float(np.abs(a / scale - b / scale).max() / np.abs(b / scale).max())


def _on_host(x: Any) -> np.ndarray:
    is_key = jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(x) if is_key else x)


def _are_alike(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two arrays have NaNs in the same places, and the same infinities elsewhere."""
    is_nan = np.isnan(a)
    return np.array_equal(is_nan, np.isnan(b)) and np.array_equal(a[~is_nan], b[~is_nan])
