"""One long tridiagonal system on a GPU, by the cuSPARSE solver that JAX calls."""

import math
from typing import Any

from jax import Array, lax

from jaxops._banded import kernels
from jaxops._banded.band import Band, by_rows


def is_for_cusparse(ab: Any, b: Any, band: Band) -> bool:
    """For a batch, JAX would call a solver that does not pivot."""
    is_one = math.prod(b.shape) == ab.shape[-1] and b.sharding.mesh.empty
    return is_one and band.lower == band.upper == 1 and ab.dtype.kind == "f"


def by_cusparse(ab: Array, b: Array, *factors: Array, band: Band) -> Array:
    """It pivots only within its parts, and fails if one is singular. So its result is a guess."""
    rows = by_rows(ab, band).reshape(3, -1)
    x = lax.linalg.tridiagonal_solve(rows[0], rows[1], rows[2], b.reshape(-1, 1))
    return kernels.solve_from_guess(ab, x.reshape(b.shape), b, band=band, implementation="native")
