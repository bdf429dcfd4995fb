"""The functions of `jaxops.linalg`, whose docstring explains their arrays."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike

from jaxops._banded import kernels
from jaxops._banded.band import Band
from jaxops._banded.solve import solve, with_cholesky
from jaxops._core.arguments import (
    IMPLEMENTATIONS,
    Implementation,
    as_array,
    as_integers,
    check_choice,
)
from jaxops._core.padding import padded
from jaxops._core.sharding import require_unsharded
from jaxops._fourier.fft_arguments import inexact_dtype

_TRANS = {0: "N", 1: "T", 2: "C", "N": "N", "T": "T", "C": "C"}


def solve_banded(
    l_and_u: Sequence[int],
    ab: ArrayLike,
    b: ArrayLike,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """Solves ``a @ x == b`` by Gaussian elimination with partial pivoting.

    Args:
        l_and_u: the numbers of diagonals below the main one and above it.
        ab: the packed matrices.
        b: the right-hand sides.
        implementation: ``"native"``, ``"xla"``, or None for the library's choice.

    Example:
        >>> ab = jaxops.matrix_diag_part(jnp.array([[0.0, 1], [2, 0]]), k=(-1, 1))
        >>> jaxops.linalg.solve_banded((1, 1), ab, jnp.array([2.0, 3])).tolist()
        [1.5, 2.0]
    """
    ab, band = _general("solve_banded", l_and_u, ab)
    return _apply("solve_banded", _solve, ab, b, band, implementation)


def solveh_banded(
    ab: ArrayLike,
    b: ArrayLike,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    lower: bool = False,
    check_finite: bool = True,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """Solves ``a @ x == b`` for Hermitian positive definite matrices.

    Args:
        ab: one triangle of each matrix, packed. Only the real part of the diagonal counts.
        b: the right-hand sides.
        lower: whether ``ab`` holds the lower triangle, whose diagonal is the first row, or the
            upper one, whose diagonal is the last.
        implementation: ``"native"``, ``"xla"``, or None for the library's choice.

    Example:
        >>> jaxops.linalg.solveh_banded(jnp.array([[0.0, 2], [4, 2]]), jnp.array([6.0, 4])).tolist()
        [1.0, 1.0]
    """
    ab, band = _triangle("solveh_banded", ab, lower)
    return _apply("solveh_banded", _solve_definite, ab, b, band, implementation)


def cholesky_banded(
    ab: ArrayLike,
    overwrite_ab: bool = False,
    lower: bool = False,
    check_finite: bool = True,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """Returns the Cholesky factor ``U`` of ``U^H U``, or with ``lower`` the ``L`` of ``L L^H``.

    The arguments are those of `solveh_banded`. The factor is packed like ``ab``, with zeros in the
    corners. The matrix's log-determinant is twice the sum of the logarithms of the factor's
    diagonal.

    Example:
        >>> jaxops.linalg.cholesky_banded(jnp.array([[4.0, 2], [2, 0]]), lower=True).tolist()
        [[2.0, 1.0], [1.0, 0.0]]
    """
    ab, band = _triangle("cholesky_banded", ab, lower)
    _check_matrices("cholesky_banded", ab, band, implementation, is_factorised=True)
    return _cholesky(ab, band, implementation)


def cho_solve_banded(
    cb_and_lower: tuple[ArrayLike, bool],
    b: ArrayLike,
    overwrite_b: bool = False,
    check_finite: bool = True,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """Solves ``a @ x == b``, given the factor from `cholesky_banded` and whether it is lower."""
    if not isinstance(cb_and_lower, tuple | list) or len(cb_and_lower) != 2:
        raise TypeError(
            f"cho_solve_banded: cb_and_lower must be a pair, got {type(cb_and_lower).__name__}"
        )
    cb, band = _triangle("cho_solve_banded", *cb_and_lower)
    return _apply("cho_solve_banded", with_cholesky, cb, b, band, implementation)


def solve_triangular_banded(
    ab: ArrayLike,
    b: ArrayLike,
    *,
    lower: bool = False,
    trans: int | str = 0,
    unit_diagonal: bool = False,
    implementation: Implementation = None,
) -> jax.Array:
    """Solves ``a @ x == b`` for triangular matrices.

    Args:
        ab: the packed triangles, as `solveh_banded` takes them with ``lower``.
        b: the right-hand sides.
        trans: 0 or ``"N"`` for ``a``, 1 or ``"T"`` for its transpose, and 2 or ``"C"`` for its
            conjugate transpose.
        unit_diagonal: whether to take the diagonal as ones, without reading it.
        implementation: ``"native"``, ``"xla"``, or None for the library's choice.
    """
    name = "solve_triangular_banded"
    ab, band = _triangle(name, ab, lower)
    if not isinstance(trans, int | str | jnp.integer) or trans not in _TRANS:
        raise ValueError(
            f"{name}: trans must be one of {', '.join(map(repr, _TRANS))}, got {trans!r}"
        )
    band = Band(
        band.lower, band.upper, _TRANS[trans] != "N", _flag(name, unit_diagonal, "unit_diagonal")
    )
    return _apply(
        name,
        _solve_conjugate if _TRANS[trans] == "C" else kernels.triangular,
        ab,
        b,
        band,
        implementation,
    )


def matmul_banded(
    l_and_u: Sequence[int], ab: ArrayLike, x: ArrayLike, *, implementation: Implementation = None
) -> jax.Array:
    """Returns the product ``a @ x``. The arguments are like those of `solve_banded`.

    Example:
        >>> jaxops.linalg.matmul_banded((1, 0), jnp.ones((2, 3)), jnp.array([1.0, 2, 4])).tolist()
        [1.0, 3.0, 6.0]
    """
    ab, band = _general("matmul_banded", l_and_u, ab)
    return _apply("matmul_banded", kernels.matmul, ab, x, band, implementation, "x")


_solve = functools.partial(solve, definite=False)
_solve_definite = functools.partial(solve, definite=True)


def _solve_conjugate(ab: jax.Array, b: jax.Array, **params: Any) -> jax.Array:
    return kernels.triangular(ab, b.conj(), **params).conj()


def _flag(name: str, value: Any, what: str) -> bool:
    if isinstance(value, jax.core.Tracer) or jnp.ndim(value) or value not in (False, True):
        raise TypeError(f"{name}: {what} must be a static bool, got {value!r}")
    return bool(value)


def _general(name: str, l_and_u: Any, ab: Any) -> tuple[jax.Array, Band]:
    widths, ab = as_integers(name, l_and_u, "l_and_u"), as_array(name, ab, "ab", min_rank=2)
    if len(widths) != 2 or min(widths) < 0:
        raise ValueError(
            f"{name}: l_and_u must be two counts of diagonals, neither negative, got {l_and_u}"
        )
    if ab.shape[-2] != sum(widths) + 1:
        raise ValueError(
            f"{name}: l_and_u={widths} needs ab of {sum(widths) + 1} rows, got shape {ab.shape}"
        )
    return ab, Band(*widths)


def _triangle(name: str, ab: Any, lower: Any) -> tuple[jax.Array, Band]:
    ab = as_array(name, ab, "ab", min_rank=2)
    if not isinstance(rows := ab.shape[-2], int) or rows < 1:
        raise ValueError(
            f"{name}: ab must have a static number of rows, one or more, got shape {ab.shape}"
        )
    return ab, Band(rows - 1, 0) if _flag(name, lower, "lower") else Band(0, rows - 1)


def _within(band: Band, size: int) -> Band:
    """Returns the band without the diagonals that lie wholly outside a matrix of this size."""
    most = max(size - 1, 0)
    return dataclasses.replace(band, lower=min(band.lower, most), upper=min(band.upper, most))


def _check_matrices(
    name: str, ab: jax.Array, band: Band, implementation: Any, is_factorised: bool
) -> None:
    check_choice(name, implementation, "implementation", IMPLEMENTATIONS)
    if not isinstance(ab.shape[-1], int):
        raise ValueError(f"{name}: the matrices must have a static size, got shape {ab.shape}")
    require_unsharded(name, [jax.typeof(ab)], [ab.ndim - 2, ab.ndim - 1])
    band = _within(band, ab.shape[-1])
    if is_factorised and max(band.lower, band.upper) > kernels.MAX_WIDTH:
        raise ValueError(
            f"{name}: at most {kernels.MAX_WIDTH} diagonals may lie on one side, got "
            f"shape {ab.shape}"
        )


def _apply(
    name: str,
    function: Callable[..., jax.Array],
    ab: jax.Array,
    b: Any,
    band: Band,
    implementation: Implementation,
    what: str = "b",
) -> jax.Array:
    _check_matrices(name, ab, band, implementation, function in (_solve, _solve_definite))
    b = as_array(name, b, what, min_rank=1)
    shapes = f"ab of shape {ab.shape} and {what} of shape {b.shape}"
    if b.shape[-min(b.ndim, 2)] != ab.shape[-1]:
        raise ValueError(
            f"{name}: {what} must be [n] or [..., n, k] for ab of [..., n], got {shapes}"
        )
    try:
        lax.broadcast_shapes(ab.shape[:-2], b.shape[:-2])
    except (TypeError, ValueError):
        raise ValueError(f"{name}: the leading axes must broadcast, got {shapes}") from None
    require_unsharded(name, [jax.typeof(b)], [b.ndim - 2, b.ndim - 1])
    return _on_vectors(function, ab, b, band, implementation)


def _cropped(ab: jax.Array, band: Band) -> tuple[jax.Array, Band]:
    inner = _within(band, ab.shape[-1])
    return lax.slice_in_dim(
        ab, band.upper - inner.upper, band.upper + inner.lower + 1, axis=-2
    ), inner


@functools.partial(jax.jit, static_argnums=(0, 3, 4))
def _on_vectors(
    function: Callable[..., jax.Array],
    ab: jax.Array,
    b: jax.Array,
    band: Band,
    implementation: Implementation,
) -> jax.Array:
    dtype = inexact_dtype(jnp.result_type(ab, b))
    arrays = (ab.astype(dtype), (b[:, None] if b.ndim == 1 else b).astype(dtype))
    ab, columns = (lax.expand_dims(x, range(max(ab.ndim, b.ndim) - x.ndim)) for x in arrays)
    ab, band = _cropped(ab, band)
    x = function(ab, kernels.over_batch(columns, ab), band=band, implementation=implementation)
    return x[..., 0] if b.ndim == 1 else x


@functools.partial(jax.jit, static_argnums=(1, 2))
def _cholesky(ab: jax.Array, band: Band, implementation: Implementation) -> jax.Array:
    cropped, inner = _cropped(ab.astype(inexact_dtype(ab.dtype)), band)
    factor = kernels.cholesky(cropped, band=inner, implementation=implementation)
    return factor if inner == band else padded(factor, -2, band.upper - inner.upper, band.width + 1)
