"""Describes how a band of diagonals is packed, and packs and unpacks it in plain XLA."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._movement.bits import on_bits

# Up to this many diagonals are set by one selection from a broadcast each, which XLA vectorises.
# More diagonals are set by a gather, which it does not vectorise.
_MAX_BROADCAST_DIAGONALS = 5


class Band(NamedTuple):
    """The diagonals from `lowest` to `highest`. The fields form the calls' ``band`` attribute."""

    lowest: int
    highest: int
    right_align_superdiagonals: bool
    right_align_subdiagonals: bool

    @property
    def packed_rank(self) -> int:
        return 1 if self.lowest == self.highest else 2

    @property
    def diagonals(self) -> int:
        return self.highest - self.lowest + 1

    def longest(self, rows: int, columns: int) -> int:
        return jax.core.min_dim(rows + min(self.highest, 0), columns - max(self.lowest, 0))

    def within(self, rows: int, columns: int) -> "Band":
        """Returns the band of the diagonals that lie in the matrix. A symbolic size drops none."""
        lowest = max(self.lowest, 1 - rows) if isinstance(rows, int) else self.lowest
        highest = min(self.highest, columns - 1) if isinstance(columns, int) else self.highest
        return self._replace(lowest=lowest, highest=highest)

    def packed_shape(self, rows: int, columns: int) -> tuple[int, ...]:
        return (self.diagonals, self.longest(rows, columns))[-self.packed_rank :]

    def positions(self, diagonal: jax.Array, rows: int, columns: int) -> tuple[Any, Any]:
        """Returns where each diagonal begins and ends in its packed row."""
        entries = jnp.minimum(rows + jnp.minimum(diagonal, 0), columns - jnp.maximum(diagonal, 0))
        right = jnp.where(
            diagonal >= 0, self.right_align_superdiagonals, self.right_align_subdiagonals
        )
        begin = jnp.where(right, self.longest(rows, columns) - entries, 0)
        return begin, begin + entries


def _indices(shape: tuple[int, int]) -> tuple[jax.Array, jax.Array]:
    return lax.broadcasted_iota(np.int32, shape, 0), lax.broadcasted_iota(np.int32, shape, 1)


def _select(mask: jax.Array, chosen: jax.Array, other: jax.Array) -> jax.Array:
    return jnp.where(jnp.broadcast_to(mask, chosen.shape), chosen, other)


def _scalar(padding: bytes, dtype: np.dtype) -> jax.Array:
    return jnp.asarray(np.frombuffer(padding, dtype)[0])


def _broadcastable(packed: jax.Array, band: Band, k: int, rows: int, columns: int) -> jax.Array:
    """Returns diagonal `k` as a row or column that broadcasts each entry to its matrix position."""
    entries = min(rows + min(k, 0), columns - max(k, 0))
    is_right = band.right_align_superdiagonals if k >= 0 else band.right_align_subdiagonals
    # XLA may fuse the computation of a single diagonal into the selection. If the diagonal is a
    # column, that computation runs once for each row rather than for each element. Several
    # diagonals are faster as rows, if the matrices are small.
    start, size, across = (-k, rows, -1) if band.diagonals == 1 else (k, columns, -2)
    before = max(start, 0) - (packed.shape[-1] - entries if is_right else 0)
    values = lax.index_in_dim(packed, band.highest - k, packed.ndim - 2, keepdims=False)
    widths = [(0, 0, 0)] * (values.ndim - 1) + [(before, size - before - values.shape[-1], 0)]
    return jnp.expand_dims(lax.pad(values, np.zeros((), values.dtype), widths), across)


@on_bits
def set_diagonals(x: jax.Array, packed: jax.Array, *, band: Band) -> jax.Array:
    rows, columns = x.shape[-2:]
    row, column = _indices((rows, columns))
    diagonal = column - row
    packed = packed.reshape(*x.shape[:-2], band.diagonals, packed.shape[-1])
    if isinstance(rows + columns, int) and band.diagonals <= _MAX_BROADCAST_DIAGONALS:
        for k in range(band.lowest, band.highest + 1):
            values = _broadcastable(packed, band, k, rows, columns)
            x = _select(diagonal == k, jnp.broadcast_to(values, x.shape), x)
        return x
    position = band.positions(diagonal, rows, columns)[0] + jnp.minimum(row, column)
    values = packed.at[..., band.highest - diagonal, position].get(mode="clip")
    return _select((band.lowest <= diagonal) & (diagonal <= band.highest), values, x)


@on_bits
def unpack_diagonals(
    packed: jax.Array, *, band: Band, matrix: tuple[int, int], padding: bytes
) -> jax.Array:
    shape = packed.shape[: -band.packed_rank] + matrix
    return set_diagonals(jnp.full(shape, _scalar(padding, packed.dtype)), packed, band=band)


@on_bits
def pack_diagonals(x: jax.Array, *, band: Band, padding: bytes) -> jax.Array:
    rows, columns = x.shape[-2:]
    shape = x.shape[:-2] + band.packed_shape(rows, columns)
    index, position = _indices((band.diagonals, shape[-1]))
    diagonal = band.highest - index
    begin, end = band.positions(diagonal, rows, columns)
    row = position - begin + jnp.maximum(-diagonal, 0)
    values = x.at[..., row, row + diagonal].get(mode="clip")
    inside = (begin <= position) & (position < end)
    return _select(inside, values, _scalar(padding, x.dtype)).reshape(shape)
