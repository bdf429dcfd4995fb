"""The primitive that solves with a general or a positive definite banded matrix.

Its operands are the matrices, the right-hand sides and optionally the matrices' factors. The JVP
rule adds the factors as an operand, so that the tangent and the backward pass reuse them. The
factors need no tangent, because the rule is written in terms of the matrices.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._banded import kernels, partitions, planning, recurrences, xla_sweeps
from jaxops._banded.band import Band, with_diagonal


def _factors(ab: jax.Array, band: Band, definite: bool, **params: Any) -> jax.Array:
    return (kernels.cholesky if definite else kernels.lu)(
        ab, band=Band(band.lower, band.upper), **params
    )


def with_cholesky(factor: jax.Array, b: jax.Array, band: Band, **params: Any) -> jax.Array:
    """Solves with ``L L^H`` or ``U^H U``, or with its transpose, which equals its conjugate."""
    plain = Band(band.lower, band.upper)
    first, second = (plain.flipped(), plain) if band.upper else (plain, plain.flipped())
    conjugates_first = bool(band.upper) != band.transposed
    y = kernels.triangular(factor, b.conj() if conjugates_first else b, band=first, **params)
    x = kernels.triangular(factor, y.conj(), band=second, **params)
    return x if conjugates_first else x.conj()


def _in_steps(
    ab: jax.Array, b: jax.Array, *factors: jax.Array, band: Band, definite: bool, **params: Any
) -> jax.Array:
    (factor,) = factors or (_factors(ab, band, definite, **params),)
    if definite:
        return with_cholesky(factor, b, band, **params)
    lower = functools.partial(kernels.lu_apply, factor, band=band, **params)
    # The factors hold U by rows, which is the packing of the lower triangle U^T.
    upper = functools.partial(
        kernels.triangular, factor, band=Band(band.width, 0, not band.transposed), **params
    )
    return lower(upper(b)) if band.transposed else upper(lower(b))


def _xla(ab: jax.Array, b: jax.Array, *factors: jax.Array, band: Band, definite: bool) -> jax.Array:
    if definite:
        return _in_steps(ab, b, *factors, band=band, definite=True, implementation="xla")
    (factor,) = factors or (_factors(ab, band, definite, implementation="xla"),)
    return xla_sweeps.solve_with_lu(ab, b, factor, band=band)


def _column_by_column(ab: jax.Array, b: jax.Array, band: Band) -> jax.Array:
    columns = b.mT[..., None]
    copies = jnp.broadcast_to(ab[..., None, :, :], (*columns.shape[:-2], *ab.shape[-2:]))
    return solve(copies, columns, band=band, definite=False, implementation="native")[..., 0].mT


def _composed(
    platform: str, ab: Any, b: Any, *factors: Any, band: Band, definite: bool
) -> Callable[..., jax.Array] | None:
    # The solve's own kernel eliminates a matrix together with a single right-hand side.
    has_kernel = not definite and b.shape == (*ab.shape[:-2], ab.shape[-1], 1)
    if platform == "cuda" and has_kernel and band.lower == band.upper == 1:
        # On a GPU, the tridiagonal kernel spreads each system over many threads. That is faster
        # than a sweep with the factors, so any factors are ignored.
        alone = functools.partial(solve, band=band, definite=False, implementation="native")
        return (lambda ab, b, _: alone(ab, b)) if factors else None
    if platform == "cuda" and (sizes := planning.sizes_of(ab, b)):
        if not definite and planning.takes_trees(*sizes, band):
            return lambda ab, b, *_: _column_by_column(ab, b, band)
        if length := planning.for_solve(*sizes, band, definite).length:
            return lambda ab, b, *_: partitions.solve_partitioned(
                ab, b, band, definite, length, solve
            )
    if has_kernel and not factors:
        return None
    return functools.partial(_in_steps, band=band, definite=definite, implementation="native")


def _jvp(
    primals: Sequence[Any], tangents: Sequence[Any], *, band: Band, definite: bool, **params: Any
) -> tuple[Any, Any]:
    def multiply(change: jax.Array, x: jax.Array) -> jax.Array:
        if not definite:
            return kernels.matmul(change, x, band=band, **params)
        half = with_diagonal(change, band, lambda diagonal: diagonal.real / 2)
        mirrored = kernels.matmul(half, x.conj(), band=band.flipped(), **params).conj()
        return kernels.matmul(half, x, band=band, **params) + mirrored

    ab, b, *factors = primals
    factor = (
        lax.stop_gradient(factors[0])
        if factors
        else _factors(lax.stop_gradient(ab), band, definite, **params)
    )
    again = functools.partial(solve, band=band, definite=definite, **params)
    x = again(ab, b, factor)
    return x, again(ab, kernels.residual_change(tangents[0], x, tangents[1], multiply), factor)


def _transpose(
    cotangent: jax.Array, ab: jax.Array, b: Any, *factors: jax.Array, band: Band, **params: Any
) -> list[Any]:
    return [
        None,
        solve(ab, cotangent, *factors, band=band.flipped(), **params),
        *[None] * len(factors),
    ]


solve = kernels.define("solve", "solve_banded", _xla, composed=_composed)
solve.define_jvp(_jvp, _transpose)
recurrences.define_compositions()
