"""Reads the gathers, scatters and operations of jaxops' that name entries of a matrix."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn

from jaxops._compiler.bands.layouts import Diagonals, shifted, where
from jaxops._compiler.frontend.constants import Constants
from jaxops._movement.diagonal_band import Band


class Entries(NamedTuple):
    """Constant entries of a matrix, whose values lie along one axis of another array."""

    axes: tuple[int, ...]  # The matrix's two axes, or the one into which they are flattened.
    rows: np.ndarray
    columns: np.ndarray
    axis: int

    @property
    def offsets(self) -> np.ndarray:
        return np.unique(self.columns - self.rows)

    @property
    def is_run(self) -> bool:
        """Whether the entries follow each other along one diagonal."""
        return bool((np.diff(self.rows) == 1).all() and (np.diff(self.columns) == 1).all())

    def transposed(self) -> "Entries":
        return Entries(self.axes[::-1], self.columns, self.rows, self.axis)


def entries_of(eqn: JaxprEqn, constants: Constants, flat_columns: int = 0) -> Entries | None:
    """Reads a gather or scatter of single entries, which takes all other axes whole.

    With `flat_columns`, the indices are those of a flattened matrix with that many columns.
    """
    x, indices, numbers = *eqn.invars[:2], eqn.params["dimension_numbers"]
    if eqn.primitive is lax.gather_p:
        axes, dropped = numbers.start_index_map, numbers.collapsed_slice_dims
        values, window = eqn.outvars[0].aval, numbers.offset_dims
    else:
        axes, dropped = numbers.scatter_dims_to_operand_dims, numbers.inserted_window_dims
        values, window = eqn.invars[2].aval, numbers.update_window_dims
    axes = tuple(map(int, axes))
    others = [size for axis, size in enumerate(x.aval.shape) if axis not in axes]
    if (len(axes), indices.aval.ndim) != (1 if flat_columns else 2, 2) or set(axes) != set(dropped):
        return None
    if [values.shape[axis] for axis in window] != others or numbers.operand_batching_dims:
        return None
    if (points := constants.exact(indices)) is None:
        return None
    points = np.broadcast_to(points, indices.aval.shape).astype(np.int64)
    if (points < 0).any() or (points >= [x.aval.shape[axis] for axis in axes]).any():
        return None
    (axis,) = set(range(values.ndim)) - set(window)
    rows, columns = np.divmod(points[:, 0], flat_columns) if flat_columns else points.T
    return Entries(axes, rows, columns, axis)


def is_plain_scatter(eqn: JaxprEqn, found: Entries) -> bool:
    """Whether the scatter adds, or else sets each of its entries once."""
    if eqn.primitive is lax.scatter_add_p:
        return True
    points = np.unique(np.stack([found.rows, found.columns]), axis=1)
    return eqn.params["update_jaxpr"] is None and points.shape[1] == found.rows.size


def _indices(entries: Entries, layout: Diagonals) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns which entries the layout has, and their two indices in it."""
    kept = np.flatnonzero(np.isin(entries.columns - entries.rows, layout.offsets))
    diagonals = np.searchsorted(layout.offsets, (entries.columns - entries.rows)[kept])
    return kept.astype(np.int32), diagonals.astype(np.int32), entries.rows[kept].astype(np.int32)


def read(entries: Entries, layout: Diagonals, packed: jax.Array) -> jax.Array:
    if entries.is_run:
        values = shifted(packed[..., 0, :], -1, int(entries.rows[0]), entries.rows.size)
    else:
        values = packed[(..., *_indices(entries, layout)[1:])]
    return jnp.moveaxis(values, -1, entries.axis)


def written(
    entries: Entries, adds: bool, layout: Diagonals, packed: jax.Array, values: jax.Array
) -> jax.Array:
    values = jnp.moveaxis(values, entries.axis, -1)
    if not entries.is_run:
        kept, *places = _indices(entries, layout)
        targets = packed.at[(..., *places)]
        return (targets.add if adds else targets.set)(values[..., kept])
    first, (row, column) = int(entries.rows[0]), layout.indices()
    is_named = (column - row == int(entries.offsets[0])) & (row >= first)
    values = layout.along_rows(shifted(values, -1, -first, layout.rows))
    return jnp.where(
        is_named & (row < first + entries.rows.size), packed + values if adds else values, packed
    )


def _first_rows(band: Band, layout: Diagonals) -> np.ndarray:
    """Returns the row at which each diagonal's line begins, as `matrix_diag` aligns them."""
    offsets = np.array(layout.offsets)
    lengths = np.minimum(layout.rows + offsets.clip(max=0), layout.columns - offsets.clip(0))
    is_right = np.where(
        offsets >= 0, band.right_align_superdiagonals, band.right_align_subdiagonals
    )
    return (-offsets).clip(0) - is_right * (band.longest(layout.rows, layout.columns) - lengths)


def _each_shifted(lines: jax.Array, starts: np.ndarray, size: int, is_unrolled: bool) -> jax.Array:
    if is_unrolled:
        parts = [
            shifted(lines[..., d, :], -1, start, size) for d, start in enumerate(starts.tolist())
        ]
        return jnp.stack(parts, -2)
    places = jnp.arange(size, dtype=np.int32) + starts.astype(np.int32)[:, None]
    diagonals = jnp.arange(starts.size, dtype=np.int32)[:, None]
    return lines.at[..., diagonals, places].get(mode="clip", wrap_negative_indices=False)


def layout_of(band: Band, rows: int, columns: int) -> Diagonals:
    return Diagonals(tuple(range(band.lowest, band.highest + 1)), rows, columns)


def from_aligned(band: Band, layout: Diagonals, lines: jax.Array) -> jax.Array:
    """Repacks diagonals as `matrix_diag` takes them."""
    lines = lines[..., None, :] if band.packed_rank == 1 else lines[..., ::-1, :]
    return _each_shifted(lines, -_first_rows(band, layout), layout.rows, layout.is_unrolled)


def to_aligned(band: Band, padding: Any, layout: Diagonals, packed: jax.Array) -> jax.Array:
    """Repacks diagonals as `matrix_diag_part` gives them."""
    starts, size = _first_rows(band, layout), band.longest(layout.rows, layout.columns)
    row = jnp.arange(size, dtype=np.int32) + starts.astype(np.int32)[:, None]
    column = row + np.array(layout.offsets, np.int32)[:, None]
    is_inside = (row >= 0) & (row < layout.rows) & (column >= 0) & (column < layout.columns)
    lines = where(is_inside, _each_shifted(packed, starts, size, layout.is_unrolled), padding)
    return lines[..., 0, :] if band.packed_rank == 1 else lines[..., ::-1, :]
