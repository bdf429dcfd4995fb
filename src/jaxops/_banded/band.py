"""How a matrix is packed, and what XLA does to a packed matrix without a kernel."""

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

_MAX_UNROLLED_DIAGONALS = 40  # More would make a long program.


@dataclasses.dataclass(frozen=True)
class Band:
    """Of the packed matrix. An operation takes that, or else its transpose."""

    lower: int
    upper: int
    transposed: bool = False
    unit_diagonal: bool = False

    @property
    def width(self) -> int:
        return self.lower + self.upper

    @property
    def below(self) -> int:
        """The diagonals below the main one, in the matrix that the operation takes."""
        return self.upper if self.transposed else self.lower

    def flipped(self) -> "Band":
        return dataclasses.replace(self, transposed=not self.transposed)


def shared_axes(ab: Any, b: Any) -> list[int]:
    """Those of the batch along which the matrices broadcast."""
    return [axis for axis in range(b.ndim - 2) if ab.shape[axis] != b.shape[axis]]


def without_corners(ab: jax.Array, band: Band) -> jax.Array:
    row = jnp.arange(band.width + 1)[:, None] - band.upper + jnp.arange(ab.shape[-1])[None]
    return jnp.where(lax.expand_dims((row >= 0) & (row < ab.shape[-1]), range(ab.ndim - 2)), ab, 0)


def by_rows(ab: jax.Array, band: Band) -> jax.Array:
    """Its ``[..., d, i]`` is entry ``(i, i - band.below + d)``: the packing of the transpose."""
    if band.transposed:
        return without_corners(ab, band)
    *batch, count, size = ab.shape
    # In rows that are one element too long, each diagonal starts an element later.
    flat = padded(ab[..., ::-1, :], -1, band.lower, size + band.width).reshape(
        *batch, count * (size + band.width)
    )
    return padded(flat, -1, 0, count * (size + count)).reshape(*batch, count, size + count)[
        ..., :size
    ]


def with_diagonal(ab: jax.Array, band: Band, change: Callable[[jax.Array], Any]) -> jax.Array:
    above, diagonal, below = lax.split(ab, (band.upper, 1, band.lower), ab.ndim - 2)
    return lax.concatenate([above, change(diagonal).astype(ab.dtype), below], ab.ndim - 2)


def window(x: jax.Array, start: Any, size: int, axis: int) -> jax.Array:
    if isinstance(start, int):
        return lax.slice_in_dim(x, start, start + size, axis=axis)
    return lax.dynamic_slice_in_dim(x, start, size, x.ndim + axis)


def sum_over(count: int, term: Callable[[Any], jax.Array]) -> jax.Array:
    """Of term(diagonal), in memory that does not grow with `count`, nor does its gradient's."""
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
    """The packed band of ``left @ right.mT``, summed over some of the batch's axes."""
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
    """``X Y^H + Y X^H`` for lower triangles, or ``X^H Y + Y^H X`` for upper ones, packed alike.

    If the band is transposed, it is the transpose of that map of `y`.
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
