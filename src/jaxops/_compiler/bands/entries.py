"""Reads the gathers and scatters that name constant entries of a matrix."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn, Primitive

from jaxops._compiler.bands.layouts import Diagonals, shifted
from jaxops._compiler.bands.matrix import MIN_SIDE, Matrix
from jaxops._compiler.frontend.constants import Constants

_MAX_ENTRIES = 1 << 22  # Listing more would slow compilation down.


class Entries(NamedTuple):
    """Constant entries of a matrix, in the order in which another array holds their values."""

    axes: tuple[int, ...]  # The matrix's two axes, or the one into which they are flattened.
    rows: np.ndarray
    columns: np.ndarray
    value_axes: tuple[int, ...]  # The other array's remaining axes are the matrix's batch.
    value_sizes: tuple[int, ...]

    @property
    def offsets(self) -> np.ndarray:
        return np.unique(self.columns - self.rows)

    @property
    def is_run(self) -> bool:
        """Whether the entries follow each other along one diagonal."""
        return bool((np.diff(self.rows) == 1).all() and (np.diff(self.columns) == 1).all())

    def transposed(self) -> "Entries":
        return self._replace(axes=self.axes[::-1], rows=self.columns, columns=self.rows)

    def listed(self, values: jax.Array) -> jax.Array:
        """Returns the values with the entries along one last axis."""
        batch = [axis for axis in range(values.ndim) if axis not in self.value_axes]
        moved = values.transpose([*batch, *self.value_axes])
        return moved.reshape(*moved.shape[: len(batch)], self.rows.size)

    def unlisted(self, values: jax.Array) -> jax.Array:
        """Undoes `listed`."""
        values = values.reshape((*values.shape[:-1], *self.value_sizes))
        return jnp.moveaxis(values, range(-len(self.value_axes), 0), self.value_axes)


class Indexing(NamedTuple):
    """The dimension numbers of a gather or a scatter, in one form."""

    indexed: tuple[int, ...]  # The operand's axes along which the indices give a start.
    windows: dict[int, int]  # For each axis that a window spans, the values' axis that it is.
    values: Any  # The result of a gather, or the updates of a scatter.

    @classmethod
    def of(cls, eqn: JaxprEqn) -> "Indexing | None":
        numbers = eqn.params["dimension_numbers"]
        values: Any
        if eqn.primitive is lax.gather_p:
            indexed, dropped = numbers.start_index_map, numbers.collapsed_slice_dims
            values, window = eqn.outvars[0], numbers.offset_dims
        else:
            indexed, dropped = numbers.scatter_dims_to_operand_dims, numbers.inserted_window_dims
            values, window = eqn.invars[2], numbers.update_window_dims
        if numbers.operand_batching_dims:
            return None
        spanned = (axis for axis in range(eqn.invars[0].aval.ndim) if axis not in dropped)
        return cls(
            tuple(map(int, indexed)), dict(zip(spanned, map(int, window), strict=True)), values
        )

    @property
    def index_axes(self) -> list[int]:
        """The values' axes along which the indices vary."""
        return [i for i in range(self.values.aval.ndim) if i not in self.windows.values()]

    def takes_whole(self, x: Any, but: Sequence[int]) -> bool:
        """Whether each window spans all of the operand `x`, but for those axes."""
        spans = {axis: self.values.aval.shape[i] for axis, i in self.windows.items()}
        others = ((axis, size) for axis, size in enumerate(x.aval.shape) if axis not in but)
        return all(spans.get(axis) == size and axis not in self.indexed for axis, size in others)


def entries_of(
    eqn: JaxprEqn, constants: Constants, axes: Sequence[int] = (), flat_columns: int = 0
) -> Entries | None:
    """Lists the entries that a gather or scatter names along `axes`, or else its indexed axes.

    With `flat_columns`, the indices are those of a flattened matrix with that many columns.
    """
    x, indices = eqn.invars[:2]
    if not (indexing := Indexing.of(eqn)):
        return None
    axes, shape = tuple(axes or indexing.indexed), indexing.values.aval.shape
    if len(axes) != (1 if flat_columns else 2) or not indexing.takes_whole(x, axes):
        return None
    spanned = [indexing.windows[axis] for axis in axes if axis in indexing.windows]
    value_axes = tuple(sorted((*indexing.index_axes, *spanned)))
    sizes = tuple(shape[axis] for axis in value_axes)
    if math.prod(sizes) > _MAX_ENTRIES or (starts := constants.exact(indices)) is None:
        return None
    starts = np.broadcast_to(starts, indices.aval.shape).astype(np.int64)
    starts = np.expand_dims(starts, tuple(map(value_axes.index, spanned)))
    places, points = np.indices(sizes, sparse=True), np.zeros((len(axes), *sizes), np.int64)
    for i, axis in enumerate(axes):
        if axis in indexing.indexed:
            points[i] += starts[..., indexing.indexed.index(axis)]
        if axis in indexing.windows:
            points[i] += places[value_axes.index(indexing.windows[axis])]
    points = points.reshape(len(axes), -1)
    if (points < 0).any() or (points.max(1) >= [x.aval.shape[axis] for axis in axes]).any():
        return None
    rows, columns = np.divmod(points[0], flat_columns) if flat_columns else points
    return Entries(axes, rows, columns, value_axes, sizes)


def thin_entries_of(eqn: JaxprEqn, constants: Constants, m: Matrix) -> Entries | None:
    """Lists the entries of `m` that a gather reads, if they fill only a few rows or columns."""
    is_thin = MIN_SIDE * eqn.outvars[0].aval.size < m.atom.aval.size
    return entries_of(eqn, constants, m.axes) if is_thin else None


def is_plain_scatter(eqn: JaxprEqn, found: Entries, constants: Constants) -> bool:
    """Whether the order of the updates does not matter, and they add, multiply or set."""
    if eqn.primitive is not lax.scatter_p:
        return eqn.primitive in (lax.scatter_add_p, lax.scatter_mul_p)
    if eqn.params["update_jaxpr"] is not None:
        return False
    is_uniform = (value := constants.exact(eqn.invars[2], limit=1)) is not None and value.size == 1
    flat = found.rows * (found.columns.max() + 1) + found.columns
    return is_uniform or np.unique(flat).size == flat.size


def _indices(entries: Entries, layout: Diagonals) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns which entries the layout has, and their two indices in it."""
    kept = np.flatnonzero(np.isin(entries.columns - entries.rows, layout.offsets))
    diagonals = np.searchsorted(layout.offsets, (entries.columns - entries.rows)[kept])
    return kept.astype(np.int32), diagonals.astype(np.int32), entries.rows[kept].astype(np.int32)


def read(entries: Entries, layout: Diagonals, packed: jax.Array) -> jax.Array:
    """Returns the entries, which are zero where the layout lacks them."""
    kept, *places = _indices(entries, layout)
    if kept.size < entries.rows.size:
        zeros = jnp.zeros((*packed.shape[:-2], entries.rows.size), packed.dtype)
        values = zeros.at[..., kept].set(packed[(..., *places)], unique_indices=True)
    elif entries.is_run:
        values = shifted(packed[..., 0, :], -1, int(entries.rows[0]), entries.rows.size)
    else:
        values = packed[(..., *places)]
    return entries.unlisted(values)


def written(
    entries: Entries, scatter: Primitive, layout: Diagonals, packed: jax.Array, values: jax.Array
) -> jax.Array:
    values = entries.listed(values)
    if not entries.is_run or scatter is lax.scatter_mul_p:
        kept, *places = _indices(entries, layout)
        targets = packed.at[(..., *places)]
        update: dict[Primitive, Any] = {
            lax.scatter_add_p: targets.add,
            lax.scatter_mul_p: targets.multiply,
        }
        return update.get(scatter, targets.set)(values[..., kept])
    first, (row, column) = int(entries.rows[0]), layout.indices()
    is_named = (column - row == int(entries.offsets[0])) & (row >= first)
    values = layout.along_rows(shifted(values, -1, -first, layout.rows))
    values = packed + values if scatter is lax.scatter_add_p else values
    return jnp.where(is_named & (row < first + entries.rows.size), values, packed)
