"""The two ways in which a band is packed: by diagonals, or by blocks of rows.

A packed array has the matrix's other axes first, in their order, and then the layout's own. Its
entries that lie outside the matrix may hold anything. Diagonal k has the entries (i, i + k).
"""

import dataclasses
import functools
import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._core.padding import padded

# Up to this many diagonals are handled one by one, with slices. More take a gather.
MAX_UNROLLED = 32


def shifted(x: jax.Array, axis: int, start: int, size: int) -> jax.Array:
    """Returns `size` elements along an axis from `start` on, with zeros beyond the array's ends."""
    first, last = (min(max(index, 0), x.shape[axis]) for index in (start, start + size))
    inside = lax.slice_in_dim(x, first, last, axis=axis)
    return padded(inside, axis, min(max(-start, 0), size), size)


def _iota(shape: Sequence[int], axis: int) -> jax.Array:
    return lax.broadcasted_iota(np.int32, tuple(shape), axis)


def _split(x: jax.Array, axis: int, size: int) -> jax.Array:
    axis %= x.ndim
    return x.reshape(*x.shape[:axis], x.shape[axis] // size, size, *x.shape[axis + 1 :])


@dataclasses.dataclass(frozen=True, repr=False)
class Diagonals:
    """Element [d, i] is the entry (i, i + offsets[d]). The offsets ascend."""

    offsets: tuple[int, ...]
    rows: int
    columns: int

    def __repr__(self) -> str:
        return f"{len(self.offsets)} diagonal{'s' * (len(self.offsets) > 1)}"

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.offsets), self.rows

    @property
    def is_unrolled(self) -> bool:
        return len(self.offsets) <= MAX_UNROLLED

    @property
    def _is_contiguous(self) -> bool:
        return self.offsets[-1] - self.offsets[0] < len(self.offsets)

    def transposed(self) -> "Diagonals":
        return Diagonals(tuple(-k for k in reversed(self.offsets)), self.columns, self.rows)

    def indices(self) -> tuple[jax.Array, jax.Array]:
        """Returns the row and the column of each element."""
        rows = _iota(self.shape, 1)
        if self._is_contiguous:
            return rows, rows + _iota(self.shape, 0) + self.offsets[0]
        return rows, rows + np.array(self.offsets, np.int32)[:, None]

    def locate(self, row: jax.Array, column: jax.Array) -> tuple[tuple[jax.Array, ...], jax.Array]:
        """Returns where the entries at those indices are packed, and whether they are."""
        position, count = column - row - self.offsets[0], self.offsets[-1] - self.offsets[0] + 1
        is_packed = (position >= 0) & (position < count)
        if not self._is_contiguous:
            table = np.full(count, -1, np.int32)
            table[np.array(self.offsets) - self.offsets[0]] = range(len(self.offsets))
            position = jnp.asarray(table).at[position].get(mode="clip")
        return (position, row), is_packed & (position >= 0)

    def along_rows(self, x: jax.Array) -> jax.Array:
        """Spreads the last axis, which has a value for each row, over the layout's axes."""
        return x[..., None, :]

    def along_columns(self, x: jax.Array) -> jax.Array:
        if self.is_unrolled:
            return jnp.stack([shifted(x, -1, k, self.rows) for k in self.offsets], -2)
        return x.at[..., self.indices()[1]].get(mode="clip", wrap_negative_indices=False)


@dataclasses.dataclass(frozen=True, repr=False)
class Blocks:
    """Element [b, i, j] is the entry (b * size + i, b * size + lowest + j)."""

    size: int
    lowest: int
    width: int  # The width is a multiple of the size.
    rows: int
    columns: int

    @classmethod
    def covering(cls, size: int, lowest: int, highest: int, rows: int, columns: int) -> "Blocks":
        """Returns the narrowest blocks of that size that hold a range of diagonals."""
        return cls(size, lowest, size * (1 - (lowest - highest) // size), rows, columns)

    def __repr__(self) -> str:
        return f"blocks of {self.size} x {self.width}"

    @property
    def shape(self) -> tuple[int, ...]:
        return -(-self.rows // self.size), self.size, self.width

    @property
    def offsets(self) -> tuple[int, ...]:
        """The diagonals that some block reaches."""
        return tuple(range(self.lowest - self.size + 1, self.lowest + self.width))

    def indices(self) -> tuple[jax.Array, jax.Array]:
        first = _iota(self.shape, 0) * self.size
        return first + _iota(self.shape, 1), first + _iota(self.shape, 2) + self.lowest

    def locate(self, row: jax.Array, column: jax.Array) -> tuple[tuple[jax.Array, ...], jax.Array]:
        block, within = jnp.divmod(row, self.size)
        position = column - row + within - self.lowest
        return (block, within, position), (position >= 0) & (position < self.width)

    def along_rows(self, x: jax.Array) -> jax.Array:
        return self.split(x, -1)[..., None]

    def along_columns(self, x: jax.Array) -> jax.Array:
        return self.windows(x, -1)[..., None, :]

    def split(self, x: jax.Array, axis: int) -> jax.Array:
        """Replaces an axis of rows by one of blocks and one of their rows."""
        return _split(shifted(x, axis, 0, self.shape[0] * self.size), axis, self.size)

    def joined(self, x: jax.Array, axis: int) -> jax.Array:
        """Undoes `split`."""
        return shifted(lax.collapse(x, axis, axis + 2), axis, 0, self.rows)

    def windows(self, x: jax.Array, axis: int) -> jax.Array:
        """Replaces an axis of columns by one of blocks and one of their columns."""
        starts = range(self.lowest, self.lowest + self.width, self.size)
        parts = (shifted(x, axis, start, self.shape[0] * self.size) for start in starts)
        return jnp.concatenate([_split(y, axis, self.size) for y in parts], axis % x.ndim + 1)

    def overlapped(self, x: jax.Array, axis: int) -> jax.Array:
        """The transpose of `windows`, which adds up what several blocks have of a column."""
        parts = jnp.split(x, self.width // self.size, axis + 1)
        terms = (
            shifted(lax.collapse(part, axis, axis + 2), axis, -start, self.columns)
            for part, start in zip(parts, itertools.count(self.lowest, self.size), strict=False)
        )
        return functools.reduce(lax.add, terms)


Layout = Diagonals | Blocks


def _is_in_matrix(layout: Layout) -> jax.Array:
    row, column = layout.indices()
    return (row < layout.rows) & (column >= 0) & (column < layout.columns)


def where(mask: jax.Array, x: jax.Array, fill: float = 0) -> jax.Array:
    return lax.select(jnp.broadcast_to(mask, x.shape), x, lax.full_like(x, fill))


def cleaned(packed: jax.Array, layout: Layout, fill: float = 0) -> jax.Array:
    """Returns the packed array with `fill` in its entries outside the matrix."""
    return where(_is_in_matrix(layout), packed, fill)


def pack(x: jax.Array, axes: tuple[int, int], layout: Layout) -> jax.Array:
    """Gathers the band from an array whose rows and columns are along those axes."""
    numbers = lax.GatherDimensionNumbers(tuple(range(x.ndim - 2)), tuple(sorted(axes)), axes)
    sizes = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    return lax.gather(x, jnp.stack(layout.indices(), -1), numbers, sizes, mode="clip")


def unpack(packed: jax.Array, layout: Layout) -> jax.Array:
    """Returns the whole matrices, in the last two axes."""
    batch, matrix = packed.shape[: -len(layout.shape)], (layout.rows, layout.columns)
    row, column = _iota(matrix, 0), _iota(matrix, 1)
    if not (isinstance(layout, Diagonals) and layout.is_unrolled):
        return looked_up(packed, layout, row, column)
    result = lax.full((*batch, *matrix), 0, packed.dtype)
    for d, k in enumerate(layout.offsets):
        result = jnp.where(column - row == k, packed[..., d, :, None], result)
    return result


def looked_up(packed: jax.Array, layout: Layout, row: jax.Array, column: jax.Array) -> jax.Array:
    """Returns the entries at those indices, which are zero where the layout has none."""
    positions, is_packed = layout.locate(row, column)
    # XLA would compute each element again for every index that reads it.
    packed = lax.optimization_barrier(packed)
    entries = packed.at[(..., *positions)].get(mode="clip", wrap_negative_indices=False)
    return where(is_packed, entries)


def repacked(packed: jax.Array, old: Layout, new: Layout, transposes: bool = False) -> jax.Array:
    """Packs the same matrix in another layout, or else its transpose."""
    is_sliced = isinstance(old, Diagonals) and (old.is_unrolled or not transposes)
    if not (is_sliced and isinstance(old, Diagonals) and isinstance(new, Diagonals)):
        if old == new and not transposes:
            return packed
        return looked_up(packed, old, *new.indices()[:: -1 if transposes else 1])
    if transposes:
        rows = [shifted(packed[..., d, :], -1, -k, new.rows) for d, k in enumerate(old.offsets)]
        packed, old = jnp.stack(rows[::-1], -2), old.transposed()
    positions = {k: d for d, k in enumerate(old.offsets)}
    # Each run of neighbouring diagonals is one slice, and each run of missing ones is all zeros.
    runs = itertools.groupby(
        enumerate(new.offsets),
        lambda pair: positions[pair[1]] - pair[0] if pair[1] in positions else None,
    )
    parts = []
    for shift, members in runs:
        (first, _), *others = members
        start = len(old.offsets) if shift is None else first + shift
        parts.append(shifted(packed, -2, start, 1 + len(others)))
    return jnp.concatenate(parts, -2)
