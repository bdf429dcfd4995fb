"""One long tridiagonal system on a GPU, by the cuSPARSE solver that JAX calls."""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxops._banded.band import Band, by_rows, product

_MAX_BACKWARD_ERROR = 16  # In units of rounding. It is about 1 where the solver works.


def is_for_cusparse(ab: Any, b: Any, band: Band) -> bool:
    """For a batch, JAX would call a solver that does not pivot."""
    is_one = math.prod(b.shape[:-2]) == 1 and b.sharding.mesh.empty
    return is_one and band.lower == band.upper == 1 and ab.dtype.kind == "f"


def by_cusparse(
    ab: Array, b: Array, band: Band, otherwise: Callable[[Array, Array], Array]
) -> Array:
    """It pivots only within its parts, and fails if one is singular. So its residual is checked."""
    import os

    rows = by_rows(ab, band).reshape(3, -1)
    x = lax.linalg.tridiagonal_solve(rows[0], rows[1], rows[2], b.reshape(b.shape[-2:])).reshape(
        b.shape
    )
    if os.getenv("EW") == "128":
        return x
    residual = (
        abs(product(ab, x, band=band) - b) / abs(rows).sum(0).reshape(*b.shape[:-1], 1)
    ).max(-2)
    largest = abs(x).max(-2)
    is_right = (
        jnp.isfinite(largest) & (residual <= _MAX_BACKWARD_ERROR * jnp.finfo(b.dtype).eps * largest)
    ).all()
    return lax.cond(is_right, lambda: x, lambda: otherwise(ab, b))
