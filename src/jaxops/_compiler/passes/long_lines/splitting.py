"""Splits the transforms whose lines would not stay on the chip, and takes their neighbours along.

Steps are computed on a line's matrix, where they fuse with the two halves of the split. A transform
takes its operand in the layout that the one before it has left, so those two meet in one kernel.
"""

import dataclasses
import itertools
import math
from collections import defaultdict
from collections.abc import Sequence

from jaxops._compiler.ir import index_map, runs
from jaxops._compiler.ir.building import (
    REPEATING,
    reduced,
    reindexed,
    reshaped,
    selected,
    selected_along,
    uniform,
)
from jaxops._compiler.ir.graph import Graph, follows_a_transform
from jaxops._compiler.ir.index_map import Axis, IndexMap, all_of, changed_at
from jaxops._compiler.ir.nodes import (
    AxisTransform,
    Elementwise,
    Fourier,
    Node,
    Reduce,
    is_same_along,
    is_selection,
    movement_of,
    uniform_value,
)
from jaxops._compiler.ir.rewriting import rebuild, with_operands
from jaxops._compiler.ir.runs import Run
from jaxops._compiler.ir.transforms import along, in_steps, rank_of_axis, with_operand_cropped
from jaxops._compiler.passes.long_lines.four_step import four_step
from jaxops._compiler.passes.long_lines.matrices import MatrixLayout, as_line, joined
from jaxops._compiler.schedule import factoring
from jaxops._compiler.schedule.legality import is_step, last_steps
from jaxops._fourier.fft import Kind

# The most steps before a transform that are computed on its matrix. XLA computes any earlier ones.
_MAX_DEPTH = 60
# A selection counts as this many steps, and is followed only within that many. So at most one lies
# on each path, since every further one would multiply the number of distinct blocks.
_SELECTION_DEPTH = 30


def split_long_lines(graph: Graph) -> Graph:
    def axes_of(node: Fourier) -> list[int]:
        (x,), lengths = (
            node.operands,
            dict(zip(node.transform.axes, node.transform.lengths, strict=True)),
        )
        axes = factoring.axes_to_split(node.transform, x, graph.target)
        return [
            axis for axis in axes if factoring.row_lengths(lengths[axis], x.dtype, graph.target)
        ]

    long: dict[Node, list[int]] = {x: axes_of(x) for x in graph.transforms}
    if not any(long.values()):
        return graph

    def visit(old: Node, operands: Sequence[Node]) -> Node:
        node = with_operands(old, operands)
        return _by_axis(node, long[old]) if isinstance(node, Fourier) and long[old] else node

    graph = rebuild(graph, visit)
    return rebuild(graph, _Splitter(graph).visit)


def _by_axis(node: Fourier, long: Sequence[int]) -> Node:
    """Isolates each long axis, next to the spectrum, where it meets that of the transform back."""
    node, sign = with_operand_cropped(node), -1 if node.transform.inverse else 1
    axes = sorted(
        node.transform.axes, key=lambda i: (rank_of_axis(node, i), sign * (i in long), -sign * i)
    )
    x = node.operands[0]
    for is_long, some in itertools.groupby(axes, long.__contains__):
        for part in ([axis] for axis in some) if is_long else [list(some)]:
            x = along(node, x, part, is_last=axes[-1] in part)
            x = in_steps(x) if is_long else x
    return x


class _Splitter:
    def __init__(self, graph: Graph) -> None:
        self._target = graph.target
        self._lines: dict[Node, Node] = {}  # The replacement of each node.
        # The same as a matrix, for the nodes that are computed from a long transform's result.
        self._matrices: dict[Node, tuple[MatrixLayout, Node]] = {}
        self._blocks: dict[tuple[Node, int, Run, Run], Node] = {}
        self._layouts: dict[Node, MatrixLayout] = {}  # Those of the steps before a transform.
        self._transformed: set[Node] = set()
        self._edges = _edges_by_length(graph)

    def visit(self, node: Node, operands: Sequence[Node]) -> Node:
        if total := self._reduced_along_line(node):
            self._lines[node] = total
            return total
        found = self._transform(node) if isinstance(node, AxisTransform) else self._follow(node)
        if found:
            self._matrices[node] = found
        if found or follows_a_transform(node, self._transformed):
            self._transformed.add(node)
        self._lines[node] = as_line(found[1], found[0]) if found else with_operands(node, operands)
        return self._lines[node]

    def _transform(self, node: AxisTransform) -> tuple[MatrixLayout, Node]:
        transform, (x,) = node.transform, node.operands
        (axis,), (length,), kind = transform.axes, transform.lengths, transform.kind
        half_of = length if kind == Kind.HALF_TO_REAL else 0
        sizes = factoring.row_lengths(length, x.dtype, self._target)
        layout = self._matrices[x][0] if x in self._matrices else None
        if layout is None or layout not in [MatrixLayout(axis, size, half_of) for size in sizes]:
            takes_spectrum = transform.inverse if kind == Kind.COMPLEX else bool(half_of)
            size = factoring.best_row_length(length, self._edges[length], x.dtype, self._target)
            layout = MatrixLayout(axis, length // size if takes_spectrum else size, half_of)
        if x not in self._matrices:
            self._layouts.update((y, layout) for y in last_steps(x) if isinstance(y, Elementwise))
        return four_step(node, self._matrix(x, layout), layout, self._target)

    def _reduced_along_line(self, node: Node) -> Node | None:
        """Returns a reduction of split lines as one of their matrices, if no bin stands twice."""
        if not isinstance(node, Reduce):
            return None
        (x,) = node.operands
        # Steps that a transform's first half has too are computed once, in its kernel.
        shared = (self._layouts[y] for y in last_steps(x) if y in self._layouts)
        if (layout := self._matrices[x][0] if x in self._matrices else next(shared, None)) is None:
            return None
        if layout.axis not in node.axes or layout.half_of:
            return None
        x = self._matrix(x, layout)
        axes = [layout.axis + 1, *(axis + (axis > layout.axis) for axis in node.axes)]
        return reshaped(reduced(x, node.combiner, axes, eqn=node.eqn), node.shape)

    def _follow(self, node: Node) -> tuple[MatrixLayout, Node] | None:
        """Returns the node as a matrix, if an operand has one that it can be computed from."""
        found = next((self._matrices[x] for x in node.operands if x in self._matrices), None)
        if found is None:
            return None
        layout, x = found
        axis, (rows, columns) = layout.axis, x.shape[layout.axis : layout.axis + 2]
        if isinstance(node, Elementwise) and is_step(node):
            return layout, _on(node, [self._matrix(y, layout) for y in node.operands])
        if isinstance(node, Reduce) and axis not in node.axes:
            return layout, reduced(
                x, node.combiner, (i + (i > axis) for i in node.axes), eqn=node.eqn
            )
        if movement_of(node) in REPEATING and (walkers := node.index.walkers(axis)):
            axes = tuple(Axis(i and i + (i > axis), line) for i, line in node.index.axes)
            pair = Axis(axis, runs.whole(rows)), Axis(axis + 1, runs.whole(columns))
            index = IndexMap(x.shape, changed_at(axes, walkers[0], *pair), (0,) * x.ndim)
            return layout._replace(axis=walkers[0]), reindexed(x, index)
        if not is_selection(node):
            return None
        lines, size = node.index.lines, node.operands[0].shape[axis]
        if lines[axis] == runs.whole(size):
            kept: runs.Runs | None = runs.whole(rows)
        else:
            kept = None if layout.half_of else _in_rows(lines[axis], size, columns)
        if kept is None:
            return None
        return layout, selected(x, changed_at(lines, axis, kept, runs.whole(columns)))

    def _matrix(self, x: Node, layout: MatrixLayout) -> Node:
        if x in self._matrices and self._matrices[x][0] == layout:
            return self._matrices[x][1]
        axis, blocks = layout.axis, layout.blocks(x.shape[layout.axis])
        firsts = [0, *itertools.accumulate(rows.size for rows, _ in blocks)]
        if is_same_along(x, axis):
            return self._block(x, axis, Run(firsts[-1], 0), blocks[0][1])
        made = [self._block(x, axis, *block) for block in blocks]
        return joined(list(zip(firsts, made, strict=False)), axis, firsts[-1])

    def _block(self, x: Node, axis: int, rows: Run, columns: Run, depth: int = 0) -> Node:
        """Returns the elements `rows[i] + columns[j]` of each line of `x`, as a matrix."""
        if (key := (x, axis, rows, columns)) not in self._blocks:
            self._blocks[key] = self._new_block(*key, depth + 1)
        return self._blocks[key]

    def _new_block(self, x: Node, axis: int, rows: Run, columns: Run, depth: int) -> Node:
        index = index_map.splitting(x.shape, axis, rows, columns)
        if uniform_value(x) is not None:
            return uniform(index.shape, x.dtype, x.value)
        if is_same_along(x, axis):
            return reindexed(self._lines[x.operands[0]], index.after(x.index))
        # A step after another transform is in that transform's kernel.
        if x not in self._transformed and depth <= _MAX_DEPTH:
            if isinstance(x, Elementwise) and is_step(x):
                return _on(x, [self._block(y, axis, rows, columns, depth) for y in x.operands])
            is_contiguous = rows.step == columns.size * columns.step
            if is_selection(x) and is_contiguous and depth <= _SELECTION_DEPTH:
                return self._selected_block(x, axis, rows, columns, depth)
        return reindexed(self._lines[x], index)

    def _selected_block(self, x: Node, axis: int, rows: Run, columns: Run, depth: int) -> Node:
        """Takes each run of a selection as a block. XLA makes the rows in which two runs meet."""
        (source,), lines, width = x.operands, x.index.lines, columns.size
        blocks, row = [], 0
        while row < rows.size:
            start = (rows.start or 0) + row * rows.step
            points = Run((rows.size - row) * width, start, columns.step)
            run = runs.follow(lines[axis], points)
            if not (count := run.size // width):
                mixed = runs.composed((points._replace(size=width),), lines[axis])
                line = selected_along(self._lines[source], axis, mixed)
                index = index_map.splitting(line.shape, axis, Run(1, 0, width), Run(width, 0))
                blocks.append((row, reindexed(line, index)))
            elif run.start is not None:
                inner = Run(count, run.start, run.step * width), Run(width, 0, run.step)
                blocks.append((row, self._block(source, axis, *inner, depth + _SELECTION_DEPTH)))
            row += count or 1
        if not blocks:
            return uniform(changed_at(x.shape, axis, rows.size, width), x.dtype, 0)
        others = changed_at(lines, axis, *all_of((rows.size, width)))
        return selected(joined(blocks, axis, rows.size), others)


def _on(node: Elementwise, operands: Sequence[Node]) -> Node:
    """Returns the elementwise node on operands of another shape."""
    return dataclasses.replace(node, shape=operands[0].shape, operands=tuple(operands))


def _in_rows(line: runs.Runs, size: int, row_length: int) -> runs.Runs | None:
    """Returns the selection as one of whole rows, if it is one."""
    edges = [size, *(number or 0 for run in line for number in run[:2])]
    if math.gcd(*edges) % row_length or any(run.step != 1 for run in line):
        return None
    return tuple(Run(run.size // row_length, run.start and run.start // row_length) for run in line)


def _edges_by_length(graph: Graph) -> dict[int, int]:
    """Returns, for each length, the gcd of the places at which its lines are padded or cropped."""
    edges: dict[int, int] = defaultdict(int)
    for node in graph.nodes:
        for x in node.operands:
            transform, other = (node, x) if isinstance(node, AxisTransform) else (x, node)
            if isinstance(transform, AxisTransform) and is_selection(other):
                (axis,), (length,) = transform.transform.axes, transform.transform.lengths
                numbers = (number or 0 for run in other.index.lines[axis] for number in run[:2])
                edges[length] = math.gcd(edges[length], *numbers)
    return edges
