"""Products, factors and solves with banded matrices, as in `scipy.linalg`.

A matrix with ``l`` diagonals below the main one and ``u`` above is packed as ``ab``, of shape
``[..., l + u + 1, n]``, with ``ab[..., u + i - j, j] == a[..., i, j]``.
``jaxops.matrix_diag_part(a, k=(-l, u))`` gives this packing. Note the minus sign in ``k``: the
functions here take ``(l, u)`` without it. The unused corners of ``ab`` are never read, and their
gradient is zero.

A right-hand side is ``[n]`` or ``[..., n, k]``. Leading axes broadcast, and a matrix that a batch
shares is factorised once. Integers and half precision are computed in float32, and 64-bit types in
float64. SciPy's ``overwrite_*`` and ``check_finite`` are accepted and ignored. The values of a
matrix never raise an error; docs/banded.md says what a singular or indefinite one gives.
"""

from jaxops._banded.functions import (
    cho_solve_banded,
    cholesky_banded,
    matmul_banded,
    solve_banded,
    solve_triangular_banded,
    solveh_banded,
)

__all__ = [
    "cho_solve_banded",
    "cholesky_banded",
    "matmul_banded",
    "solve_banded",
    "solve_triangular_banded",
    "solveh_banded",
]
