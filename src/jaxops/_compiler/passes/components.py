"""Unrolls the short axes whose entries a program mixes, such as the components of a vector field.

Each entry becomes an array of its own. Indexing, stacks, small sums and contractions along such an
axis are then plain arithmetic, which fuses with the transforms of all the entries.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from jaxops._compiler.ir import index_map, runs
from jaxops._compiler.ir.building import applied, reduced, reindexed, reshaped, selected, uniform
from jaxops._compiler.ir.graph import Graph, connected
from jaxops._compiler.ir.index_map import Lines, Movement, all_of, changed_at, shape_of
from jaxops._compiler.ir.nodes import (
    Concatenate,
    Elementwise,
    Fourier,
    Iota,
    Node,
    Reduce,
    Reindex,
    Stack,
    is_selection,
    movement_of,
)
from jaxops._compiler.ir.rewriting import rebuild, with_operands
from jaxops._compiler.ir.runs import Run
from jaxops._compiler.ir.slicing import sliced
from jaxops._compiler.schedule import costs
from jaxops._compiler.target import Target

MAX_COMPONENTS = 9
# A longer axis that is only summed or repeated runs better as a batch, which needs fewer buffers.
_MAX_UNROLLED_BATCH = 4
_MAX_NODES = 20_000  # The most nodes that unrolling may make, which bounds the time to compile.

NodeAxis = tuple[Node, int]


def unroll_components(graph: Graph) -> Graph:
    unrolled = _axes_to_unroll(graph)
    return rebuild(graph, _Unroller(graph, unrolled).visit) if unrolled else graph


def _is_short(node: Node, axis: int) -> bool:
    return 1 < node.shape[axis] <= MAX_COMPONENTS


def _links(node: Node) -> Iterator[tuple[NodeAxis, NodeAxis]]:
    """Yields the pairs of an axis of the node and the axis of an operand that it runs along."""
    for x in node.operands:
        pairs: Sequence[tuple[int, int | None]] = ()
        if isinstance(node, Elementwise | Fourier | Reduce | Concatenate):
            pairs = [(axis, axis) for axis in range(node.ndim)]
        elif isinstance(node, Stack):
            pairs = [(axis + (axis >= node.axis), axis) for axis in range(x.ndim)]
        elif isinstance(node, Reindex) and node.index.movement != Movement.STRIDED:
            pairs = list(enumerate(node.index.sources))
        for j, i in pairs:
            if i is not None and _is_short(node, j) and _is_short(x, i):
                yield (node, j), (x, i)


def _mixed_axes(node: Node, graph: Graph) -> Iterator[NodeAxis]:
    """Yields the axes along which the node would end a kernel, unless they are unrolled."""
    follows, leads = node in graph.downstream, node in graph.upstream
    if (isinstance(node, Stack) and (leads or (follows and graph.users[node]))) or (
        isinstance(node, Concatenate) and follows
    ):
        yield node, node.axis
    elif is_selection(node) and follows:
        (x,) = node.operands
        yield from ((x, i) for i, line in enumerate(all_of(x.shape)) if line != node.index.lines[i])
    elif movement_of(node) == Movement.BROADCAST and follows:
        yield from (pair for pair in _repeated_axes(node) if _is_small_batch(*pair))
    elif isinstance(node, Reduce) and (follows or leads):
        (x,) = node.operands
        repeated = [pair for y in x.operands if y in graph.downstream for pair in _repeated_axes(y)]
        is_contraction = not follows or any(_is_short(*pair) for pair in repeated)
        for axis in node.axes:
            # Accumulating is better, but needs many lines and an axis other than the last.
            is_last = axis == x.ndim - 1
            is_serial = costs.span_of(x, axis, 0 if is_last else x.ndim - 1, graph.target) > 1
            is_wanted = (leads or is_last) and _is_small_batch(x, axis) and not is_serial
            yield from [(x, axis)] * (is_contraction or is_wanted)
        yield from repeated


def _is_small_batch(node: Node, axis: int) -> bool:
    return node.shape[axis] <= _MAX_UNROLLED_BATCH


def _repeated_axes(node: Node) -> list[NodeAxis]:
    sources = node.index.sources if movement_of(node) == Movement.BROADCAST else ()
    return [(node, axis) for axis, source in enumerate(sources) if source is None]


def _axes_to_unroll(graph: Graph) -> dict[Node, list[int]]:
    """Returns each node's unrolled axes. Axes that run along each other are unrolled together."""
    mixed = [pair for node in graph.nodes for pair in _mixed_axes(node, graph) if _is_short(*pair)]
    linked: dict[NodeAxis, list[NodeAxis]] = {}
    for a, b in (pair for node in graph.nodes for pair in _links(node)) if mixed else ():
        linked.setdefault(a, []).append(b)
        linked.setdefault(b, []).append(a)
    unrolled: dict[Node, list[int]] = {}
    for members in connected(mixed, lambda pair: linked.get(pair, ())):
        trial = {node: list(axes) for node, axes in unrolled.items()}
        for node, axis in members:
            trial[node] = sorted([*trial.get(node, ()), axis])
        unrolled = trial if _is_affordable(trial, graph.target) else unrolled
    return unrolled


def _is_affordable(unrolled: dict[Node, list[int]], target: Target) -> bool:
    counts = {node: math.prod(node.shape[i] for i in axes) for node, axes in unrolled.items()}
    for node in (x for x in unrolled if isinstance(x, Fourier)):
        if counts[node] > MAX_COMPONENTS or not node.before.keys().isdisjoint(unrolled[node]):
            return False
        if not costs.parts_gain(node, counts[node], target):
            return False
    return max(counts.values()) <= MAX_COMPONENTS**2 and sum(counts.values()) <= _MAX_NODES


class _Unroller:
    def __init__(self, graph: Graph, unrolled: dict[Node, list[int]]) -> None:
        self._graph, self._unrolled = graph, unrolled
        self._wholes: dict[Node, Node] = {}
        # Each entry keeps the node's rank, with size 1 along the unrolled axes.
        self._entries: dict[tuple[Node, Lines], Node] = {}

    def visit(self, node: Node, operands: Sequence[Node]) -> Node:
        whole, axes = with_operands(node, operands), self._unrolled.get(node, [])
        if axes or any(x in self._unrolled for x in node.operands):
            entries = {
                lines: self._new_entry(node, lines)
                for lines in _each(all_of(node.shape), node, axes)
            }
            if found := [x for x in entries.values() if x]:
                self._entries |= {(node, lines): x for lines, x in entries.items() if x}
                if not axes:
                    whole = found[0]
                elif node in self._graph.downstream:
                    whole = _stacked(found, node, axes)
        self._wholes[node] = whole
        return whole

    def _part(self, x: Node, lines: Lines) -> Node:
        """Selects from `x`: from one of its entries, if the selection lies within one."""
        axes, whole = self._unrolled.get(x, ()), all_of(x.shape)
        # A short axis that is padded to a long one is no longer unrolled.
        if any(runs.size_of(lines[i]) > 1 for i in axes):
            return selected(self._wholes[x], lines)
        key = tuple(lines[i] if i in axes else whole[i] for i in range(x.ndim))
        if any(runs.has_zeros(lines[i]) for i in axes):
            return uniform(shape_of(lines), x.dtype, 0)
        if (x, key) not in self._entries:
            self._entries[x, key] = selected(self._wholes[x], key)
        rest = tuple(runs.whole(1) if i in axes else lines[i] for i in range(x.ndim))
        return selected(self._entries[x, key], rest)

    def _new_entry(self, node: Node, lines: Lines) -> Node | None:
        if is_selection(node):
            return self._part(node.operands[0], tuple(map(runs.composed, lines, node.index.lines)))
        if isinstance(node, Reduce):
            (x,), axes = node.operands, self._unrolled.get(node.operands[0], ())
            inner = tuple(
                runs.whole(n) if i in node.axes else lines[i] for i, n in enumerate(x.shape)
            )
            terms = [self._part(x, y) for y in _each(inner, x, [i for i in node.axes if i in axes])]
            total = functools.reduce(functools.partial(applied, node.combiner), terms)
            return reduced(total, node.combiner, node.axes, eqn=node.eqn)
        if isinstance(node, Stack | Concatenate):
            return self._joined_entry(node, lines)
        return (
            sliced(node, lines, self._part)
            if isinstance(node, Elementwise | Fourier | Iota | Reindex)
            else None
        )

    def _joined_entry(self, node: Stack | Concatenate, lines: Lines) -> Node | None:
        axis, shape = node.axis, shape_of(lines)
        is_picked = axis in self._unrolled.get(node, ())
        if isinstance(node, Stack):
            picked = node.operands[lines[axis][0].start or 0 :][:1] if is_picked else node.operands
            parts = tuple(self._part(x, changed_at(lines, axis)) for x in picked)
            if is_picked:
                return reshaped(parts[0], shape)
            return Stack(shape, node.dtype, parts, axis, eqn=node.eqn)
        if is_picked:
            index = lines[axis][0].start or 0
            for x in node.operands:
                if index < x.shape[axis]:
                    return self._part(x, changed_at(lines, axis, (Run(1, index),)))
                index -= x.shape[axis]
        parts = tuple(
            self._part(x, y)
            for x in node.operands
            for y in _each(
                changed_at(lines, axis, runs.whole(x.shape[axis])),
                x,
                [axis] * (axis in self._unrolled.get(x, ())),
            )
        )
        return Concatenate(shape, node.dtype, parts, axis, eqn=node.eqn)


def _each(lines: Lines, node: Node, axes: Sequence[int]) -> Iterator[Lines]:
    """Yields `lines` with each combination of single indices along those axes of the node."""
    for indices in itertools.product(*(range(node.shape[axis]) for axis in axes)):
        picked = {axis: (Run(1, index),) for axis, index in zip(axes, indices, strict=True)}
        yield tuple(picked.get(axis, line) for axis, line in enumerate(lines))


def _stacked(entries: Sequence[Node], node: Node, axes: Sequence[int]) -> Node:
    """Joins the entries into the node's array. Several unrolled axes are stacked as one."""
    others = [axis for axis in range(node.ndim) if axis not in axes]
    inner = tuple(node.shape[axis] for axis in others)
    slices = tuple(reshaped(x, inner) for x in entries)
    shape = (*inner[: axes[0]], len(slices), *inner[axes[0] :])
    stack = Stack(shape, node.dtype, slices, axes[0], eqn=node.eqn)
    order = [*others[: axes[0]], *axes, *others[axes[0] :]]
    x = reshaped(stack, tuple(node.shape[axis] for axis in order))
    return reindexed(x, index_map.transposition(x.shape, np.argsort(order).tolist()))
