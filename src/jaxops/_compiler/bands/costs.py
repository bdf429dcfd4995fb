"""Decides whether a band is narrow enough to gain, and how it is best packed."""

import math

import numpy as np

from jaxops._banded import planning
from jaxops._banded.band import Band
from jaxops._banded.kernels import MAX_WIDTH
from jaxops._compiler.bands.layouts import MAX_UNROLLED, Blocks, Layout
from jaxops._compiler.bands.matrix import Matrix, Support, is_large

# A loop over elements takes about this many times as long as a matrix product for each term.
_COST_OF_DIAGONAL = 8
_MAX_DIAGONALS_BESIDE_BLOCKS = 8
_MIN_BLOCK, _MAX_BLOCK = 16, 128
# Blocks are small products with copies around them, so they may cover only this share of a row.
_MAX_SHARE_OF_BLOCKS = 1 / 4
_MAX_SHARE_OF_SOLVE = 1 / 8
# A GPU's dense solvers take some microseconds for each unknown, and n^3 times some multiplications.
_DENSE = {
    "solve": (1.9, 2 / 3),
    "slogdet": (1.7, 2 / 3),
    "inverse": (2.1, 8 / 3),
    "cholesky": (0.36, 1 / 3),
    "cholesky's derivative": (0.3, 3),
    "solve_triangular": (0.04, 0),
    "lu_solve": (0.08, 0),  # The factors do not count, since a loop may use them many times.
}
_GPU_FLOPS, _GPU_BYTES = 25e6, 2.5e6  # What a GPU gets through in a microsecond.
# The banded kernels' times, in sweeps of a general solve.
_SWEEPS = {"slogdet": 0.85, "inverse": 1.7, "cholesky": 0.68, "cholesky's derivative": 1.3}

TOO_WIDE, TOO_SMALL = "its band is too wide to gain", "its matrix is too small to gain"
TOO_SLOW = "a GPU's dense solver is faster at this size"


def is_narrow(m: Matrix, support: Support) -> bool:
    """Whether the band is worth storing in place of the matrix."""
    return int(np.count_nonzero(support)) <= _MAX_SHARE_OF_BLOCKS * m.columns


def narrow_blocks(m: Matrix, offsets: tuple[int, ...]) -> Blocks | None:
    """Returns the blocks around those diagonals, if products of them would gain."""
    reach = offsets[-1] - offsets[0]
    size = min(max(1 << max(reach - 1, 0).bit_length(), _MIN_BLOCK), _MAX_BLOCK)
    blocks = Blocks.covering(size, offsets[0], offsets[-1], m.rows, m.columns)
    # On a GPU without autotuning, XLA gets a batch of small products of int8 wrong.
    is_integer = np.issubdtype(m.atom.aval.dtype, np.integer)
    return blocks if blocks.width <= _MAX_SHARE_OF_BLOCKS * m.columns and not is_integer else None


def layout_for_product(m: Matrix, support: Support) -> Layout | None:
    """Returns how to pack a band that a product reads or makes, or None if that would not gain."""
    diagonals = m.diagonals(support)
    blocks, count = narrow_blocks(m, diagonals.offsets), len(diagonals.offsets)
    most = _MAX_DIAGONALS_BESIDE_BLOCKS if blocks and blocks.width < 16 * count else MAX_UNROLLED
    if count <= most and count * _COST_OF_DIAGONAL <= min(m.rows, m.columns):
        return diagonals
    return blocks


def layout_for_operand(m: Matrix, support: Support) -> Layout | None:
    """Returns how to pack a product's operand, or None if it is too small or too wide to gain."""
    return layout_for_product(m, support) if is_large(m) else None


def of_product(m: Matrix, support: Support) -> int:
    """Returns the cost of multiplying a vector by the matrix, in terms of a dense product."""
    layout = layout_for_operand(m, support)
    if layout is None:
        return m.rows * m.columns
    return m.rows * (
        layout.width if isinstance(layout, Blocks) else _COST_OF_DIAGONAL * len(layout.offsets)
    )


def is_too_wide_to_solve(unknowns: int, band: Band) -> bool:
    return band.width + 1 > _MAX_SHARE_OF_SOLVE * unknowns or band.width > MAX_WIDTH


def dense_is_faster_on_a_gpu(operation: str, m: Matrix, band: Band, columns: int) -> bool:
    """Compares the estimated times. `columns` counts the right-hand sides of each matrix."""
    size, systems, width = m.rows, math.prod(m.batch), band.width
    step, cubes = _DENSE[operation]
    step *= 4 if operation in ("solve_triangular", "lu_solve") and columns > 1 else 1
    products = (cubes * size + columns) * size**2 * (4 if m.atom.aval.dtype.kind == "c" else 1)
    traffic = 2 * size**2 * m.atom.aval.dtype.itemsize
    rate = _GPU_FLOPS if systems == 1 else _GPU_FLOPS / 4  # The batched solvers are slower.
    dense = step * size + systems * (products / rate + traffic / _GPU_BYTES)
    if operation == "solve_triangular":
        banded = planning.for_substitution(size, systems * columns, width).time
    elif operation in ("solve", "lu_solve") and planning.takes_trees(size, systems, columns, band):
        banded = planning.tree_time(size, systems * columns)
    elif operation in ("solve", "lu_solve"):
        banded = planning.for_solve(size, systems, columns, band, False).time
    elif operation == "cholesky":
        banded = _SWEEPS[operation] * planning.for_checked_factor(size, systems, width).time
    elif operation == "cholesky's derivative":
        banded = _SWEEPS[operation] * planning.for_tangent(size, systems, width).time
    else:
        is_narrow = band.lower == band.upper <= 2
        banded = _SWEEPS[operation] * planning.sweep_time(size, systems, width, is_narrow)
    return width > 0 and dense < banded
