"""The sweeps of common/banded/ written as scans, for platforms without native kernels.

Each function is written for one system, and `_on_batches` maps it over a batch.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._banded import equilibration
from jaxops._banded.band import Band, by_rows, with_diagonal, without_corners
from jaxops._core.padding import padded


def _on_batches(function: Callable[..., Array]) -> Callable[..., Array]:
    def batched(*arrays: Array, band: Band) -> Array:
        signature = ",".join(["(a,b)", "(c,d)", "(e,f)"][: len(arrays)]) + "->(g,h)"
        return jnp.vectorize(functools.partial(function, band=band), signature=signature)(*arrays)

    return batched


def _scan(
    step: Callable[..., Any], state: Array, *sequences: Array, reverse: bool = False
) -> Array:
    # Inside shard_map, the initial carry must vary over the same mesh axes as the later ones.
    varying = tuple(jax.typeof(sequences[0]).mat.varying - jax.typeof(state).mat.varying)
    state = lax.pcast(state, varying, to="varying") if varying else state
    return lax.scan(lambda old, xs: step(old, *xs), state, sequences, reverse=reverse)[1]


def _exchanged(rows: Array, best: Array) -> Array:
    index = jnp.arange(len(rows))
    return rows[jnp.where(index == 0, best, jnp.where(index == best, 0, index))]


@_on_batches
def lu(ab: Array, *, band: Band) -> Array:
    """Returns the LU factors of the equilibrated matrix, whose multipliers stay in range.

    The multipliers of the original matrix could be subnormal.
    """

    def step(state: Array, row: Array) -> tuple[Array, Array]:
        rows = jnp.concatenate([state, row[None]])
        # Each row carries its shift as a last element, so that the pivots are chosen as they would
        # be in the unscaled matrix.
        sizes = jnp.log2(abs(rows[:, 0].real) + abs(rows[:, 0].imag)) - rows[:, -1].real
        best = jnp.argmax(sizes)
        rows, shifts = lax.split(_exchanged(rows, best), (band.width + 1, 1), 1)
        factors = jnp.where(rows[1:, 0] == rows[0, 0], 1, rows[1:, 0] / rows[0, 0])
        rest = padded(rows[1:, 1:] - jnp.outer(factors, rows[0, 1:]), 1, 0, band.width + 1)
        state = jnp.hstack([rest, shifts[1:]])
        return state, jnp.concatenate([rows[0], factors, best[None].astype(ab.dtype)])

    shifts = equilibration.general_shifts(ab, band)
    entries = by_rows(equilibration.scaled(ab, band, *shifts), band)
    rows = padded(
        jnp.vstack([entries, shifts[0].astype(ab.dtype)]).T, 0, 0, ab.shape[1] + band.lower
    )
    return _scan(step, jnp.eye(band.lower, band.width + 2, dtype=ab.dtype), rows)[band.lower :].T


@_on_batches
def lu_apply(factors: Array, b: Array, *, band: Band) -> Array:
    def forwards(state: Array, column: Array, row: Array) -> tuple[Array, Array]:
        rows = _exchanged(jnp.concatenate([state, row[None]]), column[-1].real.astype(int))
        return rows[1:] - jnp.outer(column[:-1], rows[0]), rows[0]

    def backwards(state: Array, column: Array, row: Array) -> tuple[Array, Array]:
        first = row - (column[:-1, None] * state).sum(0)
        rows = _exchanged(jnp.concatenate([first[None], state]), column[-1].real.astype(int))
        return rows[:-1], rows[-1]

    (size, count), lower = b.shape, band.lower
    columns, state = (
        padded(factors[band.width + 1 :].T, 0, lower, size + lower),
        jnp.zeros((lower, count), b.dtype),
    )
    if band.transposed:
        return _scan(backwards, state, columns, padded(b, 0, lower, size + lower), reverse=True)[
            :size
        ]
    return _scan(forwards, state, columns, padded(b, 0, 0, size + lower))[lower:]


def _substitute(ab: Array, b: Array, band: Band) -> Array:
    def step(state: Array, column: Array, row: Array) -> tuple[Array, Array]:
        x = (row - state[0]) / column[0]
        return padded(state[1:] + jnp.outer(column[1:], x), 0, 0, len(state)), x

    columns, is_backwards = by_rows(ab, band.flipped()).T, not band.below
    state = jnp.zeros((band.width + 1, b.shape[1]), b.dtype)
    return _scan(
        step, state, columns[:, ::-1] if is_backwards else columns, b, reverse=is_backwards
    )


@_on_batches
def triangular(ab: Array, b: Array, *, band: Band) -> Array:
    ab = ab[: band.width + 1]
    ab = with_diagonal(ab, band, jnp.ones_like) if band.unit_diagonal else ab
    shifts = equilibration.general_shifts(ab, band)
    scaled = equilibration.scaled(ab, band, *shifts)
    return equilibration.solve_scaled(lambda b: _substitute(scaled, b, band), b, band, *shifts)


@_on_batches
def solve_with_lu(ab: Array, b: Array, factors: Array, *, band: Band) -> Array:
    """Solves with the factors from `lu`. The matrix `ab` gives the scales that they leave out."""

    def lower(b: Array) -> Array:
        return lu_apply(factors, b, band=band)

    def upper(b: Array) -> Array:
        return _substitute(factors[: band.width + 1], b, Band(band.width, 0, not band.transposed))

    def solve(b: Array) -> Array:
        return lower(upper(b)) if band.transposed else upper(lower(b))

    return equilibration.solve_scaled(solve, b, band, *equilibration.general_shifts(ab, band))


def _by_columns(step: Callable[..., Any], band: Band, *arrays: Array) -> Array:
    """Scans `step` over the columns of packed triangles, and packs its results like the input.

    An upper triangle is scanned by rows, because a row of an upper factor is a column of the lower
    factor of the transposed matrix.
    """
    plain, lower = Band(band.lower, band.upper), Band(band.width, 0)
    sequences = ((by_rows if band.upper else without_corners)(x, plain).T for x in arrays)
    state = jnp.zeros((band.width + 1,) * 2, arrays[0].dtype)
    columns = _scan(step, state, *sequences, reverse=band.transposed).T
    return (by_rows if band.upper else without_corners)(columns, lower)


def _shifted(state: Array) -> Array:
    return jnp.pad(state[1:, 1:], (0, 1))


@_on_batches
def cholesky(ab: Array, *, band: Band) -> Array:
    def step(state: Array, column: Array) -> tuple[Array, Array]:
        column -= state[:, 0]
        root = jnp.sqrt(jnp.where(column[0].real > 0, column[0].real, jnp.nan))
        column = (column / root).at[0].set(root)
        return _shifted(state + jnp.outer(column, column.conj())), column

    shifts = equilibration.symmetric_shifts(ab, band)
    factor = _by_columns(step, band, equilibration.scaled(ab, band, shifts, shifts))
    # Scaling the matrix scales the rows of a lower factor, and the columns of an upper one.
    return equilibration.shifted(
        factor, -(shifts[None] if band.upper else equilibration.by_row(shifts, band))
    )


@_on_batches
def cholesky_tangent(factor: Array, change: Array, *, band: Band) -> Array:
    def forwards(state: Array, column: Array, change: Array) -> tuple[Array, Array]:
        change -= state[:, 0]
        diagonal = change[0].real / (2 * column[0].real)
        change = ((change - column * diagonal) / column[0].real).at[0].set(diagonal)
        both = jnp.outer(change, column.conj())
        return _shifted(state + both + both.T.conj()), change

    def backwards(state: Array, column: Array, given: Array) -> tuple[Array, Array]:
        state = jnp.pad(state[:-1, :-1], (1, 0))
        result = (given - (state * column.conj()[:, None]).sum(0)) / column[0].real
        diagonal = (given[0] - (result[1:] * column[1:]).sum()).real / column[0].real
        state = state.at[0].set(result).at[:, 0].set(result.conj()).at[0, 0].set(diagonal)
        return state, result.at[0].set(diagonal / 2)

    return _by_columns(backwards if band.transposed else forwards, band, factor, change)
