"""A long line as a matrix, whose axis has become two: rows and columns.

A line lies row after row. The half spectrum of a real line has only the left half of each row, and
its lower rows hold, in reverse, the right halves that the upper ones lack. For 32 real points:

    bins  0  1  2  3  4
          8  9 10 11 12
         16 15 14 13 12
          8  7  6  5  4
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._rewrite.fusion import runs
from jaxops._rewrite.fusion.nodes import (
    Constant,
    Elementwise,
    Node,
    Opaque,
    Shape,
    Strided,
    all_of,
    broadcast,
    changed_at,
    selected,
)


class Grid(NamedTuple):
    """Its point (i, j) is a line's point `start + i * row_step + j * step`."""

    axis: int
    start: int
    rows: int
    row_step: int
    columns: int
    step: int = 1

    def put(self, values: tuple[Any, ...], *pair: Any) -> tuple[Any, ...]:
        """One value for each axis, with that of the line replaced."""
        return (*values[: self.axis], *pair, *values[self.axis + 1 :])

    def shape_for(self, x: Node) -> Shape:
        return self.put(x.shape, self.rows, self.columns)


class Form(NamedTuple):
    axis: int
    row_length: int
    half_of: int = 0  # The length of the real line, if it is a half spectrum.

    def grids(self, size: int) -> list[Grid]:
        """From top to bottom, for a line of that size."""
        axis, step, length = self
        if not length:
            return [Grid(axis, 0, size // step, step, step)]
        lower, columns = length // step // 2, step // 2 + 1
        return [
            Grid(axis, 0, length // step - lower, step, columns),
            Grid(axis, lower * step, lower, -step, columns, -1),
        ]


def _equation(function: Callable[[jax.Array], jax.Array], x: Node) -> Any:
    with jax.enable_x64(True):
        (eqn,) = jax.make_jaxpr(jax.jit(function))(jax.ShapeDtypeStruct(x.shape, x.dtype)).eqns
    return eqn


def _strided(
    x: Node, function: Callable[[jax.Array], jax.Array], starts: np.ndarray, steps: np.ndarray
) -> Strided:
    eqn, table = _equation(function, x), tuple(map(tuple, steps.tolist()))
    return Strided(eqn.outvars[0].aval.shape, x.dtype, (x,), eqn, tuple(starts.tolist()), table)


def viewed(x: Node, grid: Grid) -> Node:
    axis, start, rows, row_step, columns, step = grid

    def reshape(line: jax.Array) -> jax.Array:
        if (start, rows * columns, row_step, step) == (0, x.shape[axis], columns, 1):
            return line.reshape(grid.shape_for(x))
        return line.take(
            start + row_step * jnp.arange(rows)[:, None] + step * jnp.arange(columns), axis
        )

    unit = np.eye(x.ndim, dtype=np.int64)
    steps = np.array(grid.put(tuple(unit), row_step * unit[axis], step * unit[axis])).T
    return _strided(x, reshape, start * unit[axis], steps)


def transposed(x: Node, axis: int) -> Node:
    def transpose(matrix: jax.Array) -> jax.Array:
        return matrix.swapaxes(axis, axis + 1)

    steps = np.eye(x.ndim, dtype=np.int64)
    steps[[axis, axis + 1]] = steps[[axis + 1, axis]]
    return _strided(x, transpose, np.zeros(x.ndim, np.int64), steps)


def as_line(x: Node, form: Form) -> Node:
    """XLA puts a half spectrum in order within the loop of whatever uses it."""
    axis, row_length, length = form

    def flatten(matrix: jax.Array) -> jax.Array:
        if not length:
            return lax.collapse(matrix, axis, axis + 2)
        rows, before = length // row_length // 2 + 1, [slice(None)] * axis
        left = matrix[(*before, slice(rows))]
        right = matrix[(*before, slice(-rows, None), slice(1, (row_length + 1) // 2))]
        whole = lax.concatenate([left, lax.rev(right, [axis, axis + 1])], axis + 1)
        return lax.slice_in_dim(lax.collapse(whole, axis, axis + 2), 0, length // 2 + 1, axis=axis)

    eqn = _equation(flatten, x)
    return Opaque(eqn.outvars[0].aval.shape, x.dtype, (x,), eqn)


def table_along(axis: int, values: np.ndarray, shape: Shape) -> Node:
    return broadcast(Constant(values.shape, values.dtype, (), values), shape, (axis,))


def joined(parts: Sequence[tuple[int, Node]], axis: int, rows: int) -> Node:
    """Each part comes with its first row. The other rows are zeros."""

    def placed(first: int, x: Node) -> Node:
        line = runs.padded(x.shape[axis], first, rows - first - x.shape[axis])
        return selected(x, changed_at(all_of(x.shape), axis, line))

    def below(upper: Node, part: tuple[int, Node]) -> Node:
        is_lower = table_along(axis, np.arange(rows) >= part[0], upper.shape)
        operands = (is_lower, upper, placed(*part))
        return Elementwise(upper.shape, upper.dtype, operands, lax.select_n_p, {})

    return functools.reduce(below, parts[1:], placed(*parts[0]))


def with_operands(node: Node, operands: Sequence[Node]) -> Node:
    """An elementwise node, on operands of another shape."""
    return dataclasses.replace(node, shape=operands[0].shape, operands=tuple(operands))
