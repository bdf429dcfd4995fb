"""The layout of a long line as a matrix, in which the line's axis has become rows and columns.

A line lies row after row. The half spectrum of a real line has only the left half of each row, and
its lower rows hold, in reverse, the right halves that the upper ones lack. For 32 real points:

    bins  0  1  2  3  4
          8  9 10 11 12
         16 15 14 13 12
          8  7  6  5  4
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jax import lax

from jaxops._compiler.ir import runs
from jaxops._compiler.ir.building import selected_along, table_along
from jaxops._compiler.ir.nodes import Elementwise, Node, Opaque
from jaxops._compiler.ir.runs import Run


class MatrixLayout(NamedTuple):
    axis: int
    row_length: int
    half_of: int = 0  # If the line is a half spectrum, the length of its real line.

    def blocks(self, size: int) -> list[tuple[Run, Run]]:
        """Returns, from the top, the rows and columns of each block for `index_map.splitting`."""
        _, step, length = self
        if not length:
            return [(Run(size // step, 0, step), Run(step, 0))]
        lower, columns = length // step // 2, step // 2 + 1
        return [
            (Run(length // step - lower, 0, step), Run(columns, 0)),
            (Run(lower, lower * step, -step), Run(columns, 0, -1)),
        ]


def as_line(x: Node, layout: MatrixLayout) -> Node:
    """Returns the matrix as a line again. XLA does that within the loop of whatever uses it."""
    axis, row_length, length = layout

    def flatten(matrix: jax.Array) -> jax.Array:
        if not length:
            return lax.collapse(matrix, axis, axis + 2)
        rows, before = length // row_length // 2 + 1, [slice(None)] * axis
        left = matrix[(*before, slice(rows))]
        right = matrix[(*before, slice(-rows, None), slice(1, (row_length + 1) // 2))]
        whole = lax.concatenate([left, lax.rev(right, [axis, axis + 1])], axis + 1)
        return lax.slice_in_dim(lax.collapse(whole, axis, axis + 2), 0, length // 2 + 1, axis=axis)

    with jax.enable_x64(True):
        (eqn,) = jax.make_jaxpr(jax.jit(flatten))(jax.ShapeDtypeStruct(x.shape, x.dtype)).eqns
    return Opaque(eqn.outvars[0].aval.shape, x.dtype, (x,), eqn=eqn)


def joined(blocks: Sequence[tuple[int, Node]], axis: int, rows: int) -> Node:
    """Joins blocks, each given with its first row, into one matrix. Other rows are zeros."""

    def placed(first: int, x: Node) -> Node:
        size = x.shape[axis]
        return selected_along(x, axis, runs.padded(size, first, rows - first - size))

    def below(upper: Node, block: tuple[int, Node]) -> Node:
        is_lower = table_along(axis, np.arange(rows) >= block[0], upper.shape)
        operands = (is_lower, upper, placed(*block))
        return Elementwise(upper.shape, upper.dtype, operands, lax.select_n_p, {})

    return functools.reduce(below, blocks[1:], placed(*blocks[0]))
