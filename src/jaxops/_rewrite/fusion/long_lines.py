"""Splits the transforms whose lines would not stay on the chip, and takes their neighbours along.

Steps are computed on a line's matrix, where they fuse with the two halves of the split. A transform
takes its operand in the form that the one before it has left, so those two meet in one kernel.
"""

import dataclasses
import itertools
import math
from collections import defaultdict
from collections.abc import Sequence

from jaxops._fourier.fft import Kind
from jaxops._rewrite.fusion import costs, runs
from jaxops._rewrite.fusion.axes import along, in_steps, place_of
from jaxops._rewrite.fusion.device import Device
from jaxops._rewrite.fusion.four_step import four_step
from jaxops._rewrite.fusion.matrices import Form, Grid, as_line, joined, viewed, with_operands
from jaxops._rewrite.fusion.nodes import (
    AxisTransform,
    Broadcast,
    Elementwise,
    Fourier,
    Node,
    Opaque,
    Selected,
    all_of,
    broadcast,
    changed_at,
    in_order,
    is_transformed,
    selected,
    uniform,
    uniform_value,
    users_of,
)

_MAX_DEPTH = 60  # Of the steps before a transform that go with it. XLA computes any earlier ones.
# How much longer a side of the matrix may be, so that a crop ends with a row.
_MAX_SKEW = 2.5


def _long_axes(node: Node, device: Device) -> list[int]:
    if not isinstance(node, Fourier):
        return []
    return costs.long_axes_of(node.transform, node.operands[0], device)


def leave_plain(results: Sequence[Node], device: Device) -> list[Node]:
    """Keeps out of kernels the transforms that a split would save no pass. Edits the nodes."""
    order = in_order(results)
    if not any(_long_axes(node, device) for node in order):
        return list(results)
    users = users_of(order)
    made: dict[Node, Node] = {}
    for node in order:
        node.operands = tuple(made.get(x, x) for x in node.operands)
        axes = _long_axes(node, device)
        if isinstance(node, Fourier) and axes and not costs.split_gains(node, axes, users):
            made[node] = Opaque(node.shape, node.dtype, node.operands, node.eqn)
    return [made.get(x, x) for x in results]


def split_long_lines(results: Sequence[Node], device: Device) -> list[Node]:
    """Edits the nodes, and returns the new results."""
    made: dict[Node, Node] = {}
    for node in in_order(results):
        node.operands = tuple(made.get(x, x) for x in node.operands)
        if isinstance(node, Fourier) and (axes := _long_axes(node, device)):
            made[node] = _by_axis(node, axes)
    if not made:
        return list(results)
    results = [made.get(x, x) for x in results]
    lines = _Splitter(in_order(results), device).lines
    return [lines[x] for x in results]


def _by_axis(node: Fourier, long: Sequence[int]) -> Node:
    """Long axes go next to the spectrum, where they meet those of the transform back."""
    sign = -1 if node.transform.inverse else 1
    axes = sorted(
        node.transform.axes, key=lambda i: (place_of(node, i), sign * (i in long), -sign * i)
    )
    x = node.operands[0]
    for is_long, some in itertools.groupby(axes, long.__contains__):
        for part in ([axis] for axis in some) if is_long else [list(some)]:
            x = along(node, x, part, is_last=axes[-1] in part)
            x = in_steps(x) if is_long else x
    return x


def _in_rows(line: runs.Selection, size: int, row_length: int) -> runs.Selection | None:
    """The same selection as one of whole rows, if it is one."""
    edges = [size, *(number or 0 for run in line for number in run[:2])]
    if math.gcd(*edges) % row_length or any(run.step != 1 for run in line):
        return None
    return tuple(
        runs.Run(run.size // row_length, run.start and run.start // row_length) for run in line
    )


class _Splitter:
    def __init__(self, order: Sequence[Node], device: Device) -> None:
        self._device = device
        self.lines: dict[Node, Node] = {}  # What each node becomes.
        # The same as a matrix, for those that are computed from a long transform's result.
        self._matrices: dict[Node, tuple[Form, Node]] = {}
        self._pieces: dict[tuple[Node, Grid], Node] = {}
        self._transformed: set[Node] = set()
        self._edges = _edges_by_length(order)
        for node in order:
            if (
                found := self._transform(node)
                if isinstance(node, AxisTransform)
                else self._follow(node)
            ):
                self._matrices[node], self.lines[node] = found, as_line(found[1], found[0])
            elif node.operands:
                operands = tuple(self.lines[x] for x in node.operands)
                self.lines[node] = dataclasses.replace(node, operands=operands)
            else:
                self.lines[node] = node
            if found or is_transformed(node, self._transformed):
                self._transformed.add(node)

    def _transform(self, node: AxisTransform) -> tuple[Form, Node]:
        transform, (x,) = node.transform, node.operands
        (axis,), (length,), kind = transform.axes, transform.lengths, transform.kind
        half_of = length if kind == Kind.HALF_TO_REAL else 0
        forms = [Form(axis, size, half_of) for size in costs.row_lengths(length, self._device)]
        if x in self._matrices and self._matrices[x][0] in forms:
            form = self._matrices[x][0]
        else:
            takes_spectrum = transform.inverse if kind == Kind.COMPLEX else bool(half_of)
            size = self._row_length_of_signals(length)
            form = Form(axis, length // size if takes_spectrum else size, half_of)
        return four_step(node, self._matrix(x, form), form, self._device)

    def _row_length_of_signals(self, length: int) -> int:
        def cost(size: int) -> tuple[float, int]:
            skew = _MAX_SKEW if self._edges[length] % size else 1
            return max(size, length // size) * skew, -size

        return min(costs.row_lengths(length, self._device), key=cost)

    def _follow(self, node: Node) -> tuple[Form, Node] | None:
        """Its matrix, if an operand has one that it can be computed from."""
        found = next((self._matrices[x] for x in node.operands if x in self._matrices), None)
        if found is None:
            return None
        form, x = found
        if isinstance(node, Elementwise) and costs.is_step(node):
            return form, with_operands(node, [self._matrix(y, form) for y in node.operands])
        if isinstance(node, Broadcast):
            form = form._replace(axis=node.axes[form.axis])
            return form, _broadcast_matrix(node, x, form.axis)
        if not isinstance(node, Selected):
            return None
        axis, line = form.axis, node.selections[form.axis]
        size, (rows, columns) = node.operands[0].shape[axis], x.shape[axis : axis + 2]
        if line == runs.whole(size):
            kept: runs.Selection | None = runs.whole(rows)
        else:
            kept = None if form.half_of else _in_rows(line, size, columns)
        before, after = node.selections[:axis], node.selections[axis + 1 :]
        return (form, selected(x, (*before, kept, runs.whole(columns), *after))) if kept else None

    def _matrix(self, x: Node, form: Form) -> Node:
        if x in self._matrices and self._matrices[x][0] == form:
            return self._matrices[x][1]
        grids = form.grids(x.shape[form.axis])
        rows = [0, *itertools.accumulate(grid.rows for grid in grids)]
        if _is_same_along(x, form.axis):
            return self._piece(x, grids[0]._replace(rows=rows[-1]))
        parts = [(row, self._piece(x, grid)) for row, grid in zip(rows, grids, strict=False)]
        return joined(parts, form.axis, rows[-1])

    def _piece(self, x: Node, grid: Grid, depth: int = 0) -> Node:
        if (x, grid) not in self._pieces:
            self._pieces[x, grid] = self._new_piece(x, grid, depth + 1)
        return self._pieces[x, grid]

    def _new_piece(self, x: Node, grid: Grid, depth: int) -> Node:
        if uniform_value(x) is not None:
            return uniform(grid.shape_for(x), x.dtype, x.value)
        if _is_same_along(x, grid.axis):
            assert isinstance(x, Broadcast)
            axes = tuple(axis + (axis > grid.axis) for axis in x.axes)
            return broadcast(self.lines[x.operands[0]], grid.shape_for(x), axes)
        # A step after another transform is in that one's kernel.
        if x in self._transformed or depth > _MAX_DEPTH:
            return viewed(self.lines[x], grid)
        if isinstance(x, Elementwise) and costs.is_step(x):
            return with_operands(x, [self._piece(y, grid, depth) for y in x.operands])
        if isinstance(x, Selected) and grid.row_step == grid.columns * grid.step:
            return self._selected_piece(x, grid, depth)
        return viewed(self.lines[x], grid)

    def _selected_piece(self, x: Selected, grid: Grid, depth: int) -> Node:
        """XLA makes the few rows in which one run ends and another begins."""
        axis, start, rows, row_step, columns, step = grid
        (source,), line = x.operands, x.selections[axis]
        parts, row = [], 0
        while row < rows:
            points = runs.Run((rows - row) * columns, start + row * row_step, step)
            run = runs.follow(line, points)
            if not (count := run.size // columns):
                ragged = runs.composed((points._replace(size=columns),), line)
                made = selected(self.lines[source], changed_at(all_of(source.shape), axis, ragged))
                parts.append((row, viewed(made, Grid(axis, 0, 1, columns, columns))))
            elif run.start is not None:
                inner = Grid(axis, run.start, count, run.step * columns, columns, run.step)
                parts.append((row, self._piece(source, inner, depth)))
            row += count or 1
        if not parts:
            return uniform(grid.shape_for(x), x.dtype, 0)
        return selected(joined(parts, axis, rows), grid.put(x.selections, *all_of((rows, columns))))


def _is_same_along(x: Node, axis: int) -> bool:
    if not isinstance(x, Broadcast):
        return uniform_value(x) is not None
    return dict(zip(x.axes, x.operands[0].shape, strict=True)).get(axis, 1) == 1


def _broadcast_matrix(node: Broadcast, x: Node, axis: int) -> Node:
    inner = node.axes.index(axis)
    axes = (*node.axes[: inner + 1], *(i + 1 for i in node.axes[inner:]))
    return broadcast(
        x, (*node.shape[:axis], *x.shape[inner : inner + 2], *node.shape[axis + 1 :]), axes
    )


def _edges_by_length(order: Sequence[Node]) -> dict[int, int]:
    """What divides every place at which lines of each length are padded or cropped."""
    edges: dict[int, int] = defaultdict(int)
    for node in order:
        for x in node.operands:
            transform, other = (node, x) if isinstance(node, AxisTransform) else (x, node)
            if isinstance(transform, AxisTransform) and isinstance(other, Selected):
                (axis,), (length,) = transform.transform.axes, transform.transform.lengths
                numbers = (number or 0 for run in other.selections[axis] for number in run[:2])
                edges[length] = math.gcd(edges[length], *numbers)
    return edges
