"""Solves a few long banded systems on a GPU by splitting each into many short partitions.

Each step of a sweep waits for the one before, so a long system would leave a GPU idle. The
partitions are eliminated in parallel, except for the `width` unknowns of the separator between each
two. The separators form the reduced system, which is much shorter, has a wider band, and may itself
be partitioned.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._banded import kernels
from jaxops._banded.band import Band, by_rows, shared_axes, without_corners
from jaxops._core.padding import padded

Solve = Callable[..., Array]


def solve_partitioned(
    ab: Array, b: Array, band: Band, definite: bool, length: int, solve: Solve
) -> Array:
    """Solves the systems in partitions of `length` equations. `solve` solves the reduced system."""
    # Right-hand sides that share a matrix become columns of one system.
    shared = shared_axes(ab, b)
    last = range(b.ndim - len(shared), b.ndim)
    moved = jnp.moveaxis(b, shared, last)
    ab, columns = ab.squeeze(shared), lax.collapse(moved, moved.ndim - len(shared) - 1)
    solve_reduced = functools.partial(solve, definite=definite, implementation="native")
    x = (_definite if definite else _general)(ab, columns, band, length, solve_reduced)
    return jnp.moveaxis(x[..., : b.shape[-2], :].reshape(moved.shape), last, shared)


def split_matrices(rows: Array, diagonal: int, count: int, length: int) -> Array:
    """Splits packed matrices into partitions, along a new last batch axis.

    The last partition is filled up with the identity matrix, whose ones are in row `diagonal`.
    """
    (*batch, diagonals, size), total = rows.shape, count * length
    is_added = (jnp.arange(diagonals) == diagonal)[:, None] & (jnp.arange(total) >= size)[None]
    rows = jnp.where(lax.expand_dims(is_added, range(len(batch))), 1, padded(rows, -1, 0, total))
    return rows.reshape(*batch, diagonals, count, length).swapaxes(-3, -2)


def split_sides(b: Array, count: int, length: int) -> Array:
    return padded(b, -2, 0, count * length).reshape(*b.shape[:-2], count, length, b.shape[-1])


def gathered(blocks: Array, columns: np.ndarray) -> Array:
    """Returns the array whose entry (r, c) is ``blocks[..., r, columns[r, c]]``.

    The entry is zero where that column is out of range.
    """
    count, size = blocks.shape[-2:]
    picked = blocks[..., np.arange(count)[:, None], columns.clip(0, size - 1)]
    return jnp.where(
        np.expand_dims((columns >= 0) & (columns < size), tuple(range(blocks.ndim - 2))), picked, 0
    )


def _packed(blocks: Array, diagonals: int, first: int) -> Array:
    """Packs the reduced matrix, given as one block of rows for each partition.

    The rows of all blocks form the result's last axis. Diagonal d of a block's row r is read from
    the block's column ``r + d - first``.
    """
    columns = np.arange(blocks.shape[-2])[:, None] + np.arange(diagonals) - first
    return lax.collapse(gathered(blocks, columns), -3, -1).mT


def times(a: Array, b: Array) -> Array:
    """Returns ``a @ b``, written elementwise so that XLA fuses it with its neighbours."""
    return (a[..., None] * b[..., None, :, :]).sum(-2)


def _general(ab: Array, b: Array, band: Band, length: int, solve: Solve) -> Array:
    """Solves general systems, by triangularising each partition with Householder reflections.

    common/banded/reflection.h describes the equations that the reflections produce.
    """
    (*batch, size, columns), width, below = b.shape, band.width, band.below
    count, rows = -(-(size + below) // length), by_rows(ab, band)
    # The rows are scaled to one size, because a reflection would round away an equation that is far
    # smaller than its neighbours.
    sizes = jnp.maximum(abs(rows.real), abs(rows.imag)).max(-2, keepdims=True)
    # Clipping keeps each scale finite and normal. A zero row gets an infinite scale, so that the
    # singular matrix shows in the result.
    least = 4 * float(jnp.finfo(b.dtype).tiny)
    scale = jnp.where(sizes == 0, jnp.inf, 1 / sizes.clip(least, 1 / least)).astype(b.dtype)
    partitions = (
        split_matrices(rows * scale, below, count, length),
        split_sides(b * scale.mT, count, length),
    )
    made = kernels.reflect(*partitions, band=Band(width, 0), implementation="native")
    copies, sides = made[..., width + 1 : 2 * width + 1, :].mT, made[..., 2 * width + 1 :, :].mT

    own = gathered(made[..., :width, length:].mT, np.arange(width) - np.arange(width)[:, None])
    blocks = jnp.concatenate([copies[..., length:, :], own], -1)
    # The first and last unknowns of the reduced system lie outside the matrix, so their
    # coefficients fall into the unread corners of the packing.
    wider = Band(2 * width - 1 - below, width - 1 + below, transposed=True)
    reduced = solve(
        _packed(blocks, wider.width + 1, width - 1),
        lax.collapse(sides[..., length:, :], -3, -1),
        band=wider,
    )
    reduced = padded(reduced, -2, below, (count + 1) * width).reshape(
        *batch, count + 1, width, columns
    )

    known = sides[..., :length, :] - times(copies[..., :length, :], reduced[..., :-1, :, :])
    identity = jnp.broadcast_to(
        jnp.eye(width + 1, 1, dtype=b.dtype), (*batch, count, width + 1, width)
    )
    triangle = jnp.concatenate([made[..., : width + 1, :length], identity], -1)
    y = jnp.concatenate([known, reduced[..., 1:, :, :]], -2)
    x = kernels.triangular(triangle, y, band=Band(width, 0, transposed=True), **kernels.WHOLE)
    return lax.collapse(x[..., :length, :], -3, -1)[..., below:, :]


class Reduction(NamedTuple):
    """What remains of positive definite systems once their interiors are eliminated."""

    factor: Array  # The Cholesky factor of each interior.
    # `solved` is the inverse of `factor` times three groups of columns: the interior's couplings to
    # the separator before it, those to the one after it, and its right-hand sides.
    solved: Array
    following: Array  # What each separator's block has lost to the interior after it.
    matrix: Array  # The Schur complement of the separators, packed as a lower triangle.
    sides: Array  # The separators' right-hand sides, with an axis for the partitions.


def reduce_to_separators(entries: Array, sides: Array) -> Reduction:
    """Eliminates the interiors from the partitions of lower triangles.

    Each partition consists of an interior followed by a separator of `width` unknowns.
    """
    count, width = entries.shape[-3], entries.shape[-2] - 1
    inner, row = entries.shape[-1] - width, np.arange(width)
    options = {"band": Band(width, 0), **kernels.WHOLE}

    def block(first: int, offset: int) -> Array:
        """Returns a block whose (r, c) is at column ``first + r``, row ``first + offset + c``."""
        return gathered(entries[..., first : first + width].mT, offset + row - row[:, None])

    before = padded(padded(block(inner, width).mT, -3, 1, count), -2, 0, inner)
    after = padded(block(inner - width, width).conj(), -2, inner - width, inner)
    factor = kernels.cholesky(entries[..., :inner], **options)
    z = kernels.triangular(
        factor, jnp.concatenate([before, after, sides[..., :inner, :]], -1), **options
    )
    sums = jnp.matmul(z[..., : 2 * width].mT.conj(), z, precision=lax.Precision.HIGHEST)

    # Each separator gives the Schur complement a block of columns and a block of right-hand sides.
    own, following = sums[..., width:, :], padded(sums[..., :width, :], -3, -1, count)
    diagonal = block(inner, 0) - (own[..., width : 2 * width] + following[..., :width]).conj()
    blocks = jnp.concatenate([diagonal, -following[..., width : 2 * width].conj()], -1)
    right = sides[..., inner:, :] - (own + following)[..., 2 * width :]
    return Reduction(factor, z, following[..., :width], _packed(blocks, 2 * width, 0), right)


def _definite(ab: Array, b: Array, band: Band, length: int, solve: Solve) -> Array:
    """Solves positive definite systems by Cholesky's method, eliminating the interiors first."""
    width, lower, count = band.width, Band(band.width, 0), -(-b.shape[-2] // length)
    entries = by_rows(ab, Band(0, width)).conj() if band.upper else without_corners(ab, lower)
    factor, z, _, matrix, sides = reduce_to_separators(
        split_matrices(entries.conj() if band.transposed else entries, 0, count, length),
        split_sides(b, count, length),
    )
    separators = solve(matrix, lax.collapse(sides, -3, -1), band=Band(2 * width - 1, 0))
    separators = separators.reshape(sides.shape)
    both = jnp.concatenate([padded(separators, -3, 1, count), separators], -2)
    y = z[..., 2 * width :] - times(z[..., : 2 * width], both)
    x = kernels.triangular(factor, y.conj(), band=lower.flipped(), **kernels.WHOLE)
    return lax.collapse(jnp.concatenate([x.conj(), separators], -2), -3, -1)
