"""Describes packed banded matrices, and has the operations on them that are written in XLA."""

import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._core.padding import padded

# A loop over more diagonals than this is not unrolled, since the program would grow too long.
_MAX_UNROLLED_DIAGONALS = 40


@dataclasses.dataclass(frozen=True)
class Band:
    """The widths of a packed matrix, and how an operation uses that matrix.

    `lower` and `upper` count the diagonals below and above the main one, in the matrix as it is
    stored. If `transposed` is true, the operation uses the transpose of that matrix.
    """

    lower: int
    upper: int
    transposed: bool = False
    unit_diagonal: bool = False

    @property
    def width(self) -> int:
        return self.lower + self.upper

    @property
    def below(self) -> int:
        """Returns the number of subdiagonals in the matrix as the operation uses it."""
        return self.upper if self.transposed else self.lower

    def flipped(self) -> "Band":
        return dataclasses.replace(self, transposed=not self.transposed)


def shared_axes(ab: Any, b: Any) -> list[int]:
    """Returns the batch axes along which the matrices `ab` are broadcast to match `b`."""
    return [axis for axis in range(b.ndim - 2) if ab.shape[axis] != b.shape[axis]]


def without_corners(ab: jax.Array, band: Band) -> jax.Array:
    """Returns `ab` with zeros in its corners, the entries that lie outside the matrix."""
    row = jnp.arange(band.width + 1)[:, None] - band.upper + jnp.arange(ab.shape[-1])[None]
    return jnp.where(lax.expand_dims((row >= 0) & (row < ab.shape[-1]), range(ab.ndim - 2)), ab, 0)


def by_rows(ab: jax.Array, band: Band) -> jax.Array:
    """Returns the matrix packed by rows, which is the usual packing of its transpose.

    Element ``[..., d, i]`` of the result is the matrix's entry ``(i, i - band.below + d)``.
    """
    if band.transposed:
        return without_corners(ab, band)
    *batch, count, size = ab.shape
    # Reshaping to rows that are one element longer shifts each diagonal by one element more than
    # the one before.
    flat = padded(ab[..., ::-1, :], -1, band.lower, size + band.width).reshape(
        *batch, count * (size + band.width)
    )
    return padded(flat, -1, 0, count * (size + count)).reshape(*batch, count, size + count)[
        ..., :size
    ]


def with_diagonal(ab: jax.Array, band: Band, change: Callable[[jax.Array], Any]) -> jax.Array:
    """Returns `ab` with `change` applied to its main diagonal."""
    above, diagonal, below = lax.split(ab, (band.upper, 1, band.lower), ab.ndim - 2)
    return lax.concatenate([above, change(diagonal).astype(ab.dtype), below], ab.ndim - 2)


def window(x: jax.Array, start: Any, size: int, axis: int) -> jax.Array:
    """Returns `size` elements from `start`, which may be traced, along a negative `axis`."""
    if isinstance(start, int):
        return lax.slice_in_dim(x, start, start + size, axis=axis)
    return lax.dynamic_slice_in_dim(x, start, size, x.ndim + axis)


def sum_over(count: int, term: Callable[[Any], jax.Array]) -> jax.Array:
    """Returns the sum of ``term(i)`` for i in ``range(count)``.

    Neither the sum nor its gradient takes memory that grows with `count`.
    """
    if count <= _MAX_UNROLLED_DIAGONALS:
        return functools.reduce(operator.add, map(term, range(count)))
    term_at = jax.checkpoint(term, prevent_cse=False)
    return lax.scan(lambda total, i: (total + term_at(i), None), term(0), jnp.arange(1, count))[0]


def product(ab: jax.Array, x: jax.Array, *, band: Band) -> jax.Array:
    rows, size = by_rows(ab, band), x.shape[-2]
    longer = padded(x, -2, band.below, size + band.width)
    return sum_over(
        band.width + 1, lambda d: window(rows, d, 1, -2).mT * window(longer, d, size, -2)
    )


def outer(left: jax.Array, right: jax.Array, band: Band, summed: tuple[int, ...]) -> jax.Array:
    """Returns the packed band of ``left @ right.mT``, summed over the batch axes `summed`."""
    size = left.shape[-2]

    def total(x: jax.Array) -> jax.Array:
        return x.sum((*summed, -1), keepdims=True)[..., None, :, 0]

    def diagonal(offset: int) -> jax.Array:
        first, count = max(-offset, 0), size - abs(offset)
        terms = window(left, first + offset, count, -2) * window(right, first, count, -2)
        return padded(total(terms), -1, first, size)

    if band.width < _MAX_UNROLLED_DIAGONALS:
        return jnp.concatenate([diagonal(i) for i in range(-band.upper, band.lower + 1)], -2)
    longer = padded(left, -2, band.upper, size + band.width)
    at = jax.checkpoint(
        lambda d: total(window(longer, d, size, -2) * right)[..., 0, :], prevent_cse=False
    )
    return without_corners(jnp.moveaxis(lax.map(at, np.arange(band.width + 1)), 0, -2), band)


def symmetric_product(x: jax.Array, y: jax.Array, *, band: Band) -> jax.Array:
    """Returns ``X Y^H + Y X^H`` for lower triangles, or ``X^H Y + Y^H X`` for upper ones.

    The result is packed like the operands. The product is a linear map of `y`, and if the band is
    transposed, the transpose of that map is applied instead.
    """
    if band.transposed:
        plain = functools.partial(symmetric_product, x, band=band.flipped())
        return jax.vjp(plain, jnp.zeros_like(y))[1](y)[0]
    if band.upper:
        lower = Band(band.upper, 0)
        return by_rows(symmetric_product(by_rows(x, band), by_rows(y, band), band=lower), lower)
    count, size = x.shape[-2:]
    longer_x, longer_y = (
        padded(padded(z, -2, 0, 2 * count), -1, count, count + size) for z in (x, y)
    )

    def term(back: Any) -> jax.Array:
        a, b = (
            window(window(z, back, count, -2), count - back, size, -1) for z in (longer_x, longer_y)
        )
        return a * b[..., :1, :].conj() + b * a[..., :1, :].conj()

    return sum_over(count, term)
