"""Decides whether a band is narrow enough to gain, and how it is best packed."""

import math

import numpy as np

from jaxops._compiler.bands.layouts import MAX_UNROLLED, Blocks, Layout
from jaxops._compiler.bands.matrix import Matrix, Support

MIN_SIDE = 16
# Smaller matrices, with their whole batch, take about as long as starting one more operation.
_MIN_ENTRIES = 1 << 12
# A loop over elements takes about this many times as long as a matrix product for each term.
_COST_OF_DIAGONAL = 8
_MAX_DIAGONALS_BESIDE_BLOCKS = 8
_MIN_BLOCK, _MAX_BLOCK = 16, 128
# Blocks are small products with copies around them, so they may cover only this share of a row.
_MAX_SHARE_OF_BLOCKS = 1 / 4
_MAX_SHARE_OF_SOLVE = 1 / 8
# A sweep on a GPU takes its steps one by one, while a dense solve of a smaller size is one kernel.
_MIN_SOLVE_ON_GPU = 256

TOO_WIDE, TOO_SMALL = "its band is too wide to gain", "its matrix is too small to gain"


def is_large(shape: tuple[int, ...], rows: int, columns: int) -> bool:
    return min(rows, columns) >= MIN_SIDE and math.prod(shape) >= _MIN_ENTRIES


def is_narrow(m: Matrix, support: Support) -> bool:
    """Whether the band is worth storing in place of the matrix."""
    return int(np.count_nonzero(support)) <= _MAX_SHARE_OF_BLOCKS * m.columns


def blocks_around(offsets: tuple[int, ...], rows: int, columns: int) -> Blocks:
    reach = offsets[-1] - offsets[0]
    size = min(max(1 << max(reach - 1, 0).bit_length(), _MIN_BLOCK), _MAX_BLOCK)
    return Blocks(size, offsets[0], size * (1 - -reach // size), rows, columns)


def layout_for_product(m: Matrix, support: Support) -> Layout | None:
    """Returns how to pack a band that a product reads or makes, or None if that would not gain."""
    diagonals = m.diagonals(support)
    blocks, count = blocks_around(diagonals.offsets, m.rows, m.columns), len(diagonals.offsets)
    has_blocks = blocks.width <= _MAX_SHARE_OF_BLOCKS * m.columns
    most = (
        _MAX_DIAGONALS_BESIDE_BLOCKS if has_blocks and blocks.width < 16 * count else MAX_UNROLLED
    )
    if count <= most and count * _COST_OF_DIAGONAL <= min(m.rows, m.columns):
        return diagonals
    return blocks if has_blocks else None


def why_no_solve(unknowns: int, diagonals: int, is_gpu: bool) -> str:
    """`diagonals` counts all from the lowest one to the highest."""
    if diagonals > _MAX_SHARE_OF_SOLVE * unknowns:
        return TOO_WIDE
    return TOO_SMALL * (is_gpu and diagonals > 1 and unknowns < _MIN_SOLVE_ON_GPU)
