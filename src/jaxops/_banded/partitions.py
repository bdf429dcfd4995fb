"""Solves a few long banded systems on a GPU by splitting each into many short partitions.

Each step of a sweep waits for the one before, so a long system would leave a GPU idle. The
partitions are eliminated in parallel, except for the `width` unknowns of the separator between each
two. The separators form the reduced system, which is much shorter, has a wider band, and may itself
be partitioned.
"""

import functools
from collections.abc import Callable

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


def _partitioned(
    rows: Array, b: Array, diagonal: int, count: int, length: int
) -> tuple[Array, Array]:
    """Splits the matrices and right-hand sides into partitions, along a new last batch axis.

    The last partition is filled up with rows of the identity matrix.
    """
    (*batch, diagonals, size), total = rows.shape, count * length
    is_added = (jnp.arange(diagonals) == diagonal)[:, None] & (jnp.arange(total) >= size)[None]
    rows = jnp.where(lax.expand_dims(is_added, range(len(batch))), 1, padded(rows, -1, 0, total))
    sides = padded(b, -2, 0, total).reshape(*batch, count, length, b.shape[-1])
    return rows.reshape(*batch, diagonals, count, length).swapaxes(-3, -2), sides


def _gathered(blocks: Array, columns: np.ndarray) -> Array:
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
    return lax.collapse(_gathered(blocks, columns), -3, -1).mT


def _less_products(y: Array, factors: Array, x: Array) -> Array:
    """Returns ``y - factors @ x``, written elementwise so that XLA fuses it into one loop."""
    return y - (factors[..., None] * x[..., None, :, :]).sum(-2)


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
    partitions = _partitioned(rows * scale, b * scale.mT, below, count, length)
    made = kernels.reflect(*partitions, band=Band(width, 0), implementation="native")
    copies, sides = made[..., width + 1 : 2 * width + 1, :].mT, made[..., 2 * width + 1 :, :].mT

    own = _gathered(made[..., :width, length:].mT, np.arange(width) - np.arange(width)[:, None])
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

    known = _less_products(sides[..., :length, :], copies[..., :length, :], reduced[..., :-1, :, :])
    identity = jnp.broadcast_to(
        jnp.eye(width + 1, 1, dtype=b.dtype), (*batch, count, width + 1, width)
    )
    triangle = jnp.concatenate([made[..., : width + 1, :length], identity], -1)
    y = jnp.concatenate([known, reduced[..., 1:, :, :]], -2)
    x = kernels.triangular(
        triangle, y, band=Band(width, 0, transposed=True), implementation="native"
    )
    return lax.collapse(x[..., :length, :], -3, -1)[..., below:, :]


def _definite(ab: Array, b: Array, band: Band, length: int, solve: Solve) -> Array:
    """Solves positive definite systems by Cholesky's method, eliminating the interiors first.

    Each partition consists of an interior followed by a separator of `width` unknowns.
    """
    (*batch, size, columns), width, lower = b.shape, band.width, Band(band.width, 0)
    count, inner, native = -(-size // length), length - width, {"implementation": "native"}
    entries = by_rows(ab, Band(0, width)).conj() if band.upper else without_corners(ab, lower)
    entries, sides = _partitioned(
        entries.conj() if band.transposed else entries, b, 0, count, length
    )
    row = np.arange(width)

    def block(first: int, offset: int) -> Array:
        """Returns a block whose (r, c) is at column ``first + r``, row ``first + offset + c``."""
        return _gathered(entries[..., first : first + width].mT, offset + row - row[:, None])

    # These blocks couple each interior to the separator before it and to the one after it.
    before = padded(padded(block(inner, width).mT, -3, 1, count), -2, 0, inner)
    after = padded(block(inner - width, width).conj(), -2, inner - width, inner)
    factor = kernels.cholesky(entries[..., :inner], band=lower, **native)
    z = kernels.triangular(
        factor, jnp.concatenate([before, after, sides[..., :inner, :]], -1), band=lower, **native
    )
    sums = jnp.matmul(z[..., : 2 * width].mT.conj(), z, precision=lax.Precision.HIGHEST)

    # The reduced system is the Schur complement. Each separator gives it a block of columns and a
    # block of right-hand sides.
    own, following = sums[..., width:, :], padded(sums[..., :width, :], -3, -1, count)
    diagonal = block(inner, 0) - (own[..., width : 2 * width] + following[..., :width]).conj()
    blocks = jnp.concatenate([diagonal, -following[..., width : 2 * width].conj()], -1)
    right = sides[..., inner:, :] - (own + following)[..., 2 * width :]
    separators = solve(
        _packed(blocks, 2 * width, 0), lax.collapse(right, -3, -1), band=Band(2 * width - 1, 0)
    )
    separators = separators.reshape(*batch, count, width, columns)

    both = jnp.concatenate([padded(separators, -3, 1, count), separators], -2)
    y = _less_products(z[..., 2 * width :], z[..., : 2 * width], both)
    x = kernels.triangular(factor, y.conj(), band=lower.flipped(), **native).conj()
    return lax.collapse(jnp.concatenate([x, separators], -2), -3, -1)
