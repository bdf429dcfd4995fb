"""Converts between a packed band and the aligned diagonals of `matrix_diag` and its kin."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._compiler.bands.layouts import Diagonals, shifted, where
from jaxops._movement.diagonal_band import Band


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
