"""Moves transposes and reshapes out from between a transform and the steps that could fuse with it.

Those after a transform move later, and those before one move earlier. The other operands of a step
are rearranged to match, where that needs no copy of a large array.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from jaxops._compiler.ir import index_map
from jaxops._compiler.ir.building import broadcast, cast, reduced, reindexed, reshaped
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.index_map import Movement, Shape, long_axes
from jaxops._compiler.ir.nodes import (
    Elementwise,
    Fourier,
    Node,
    OverlapAdd,
    Reduce,
    Reshape,
    is_primitive,
    movement_of,
    uniform_value,
)
from jaxops._compiler.ir.rewriting import rebuild, with_operands
from jaxops._compiler.ir.transforms import with_axes_renumbered
from jaxops._compiler.schedule.costs import is_slow_to_load
from jaxops._compiler.schedule.legality import is_step

_MAX_DEPTH = 24  # The most steps of another operand that are rearranged with it.


def move_layout_changes(graph: Graph) -> Graph:
    if not any(map(_changes_layout, graph.nodes)):
        return graph

    def visit(old: Node, operands: Sequence[Node]) -> Node:
        node = with_operands(old, operands)
        follow = [x for x, y in zip(operands, old.operands, strict=True) if y in graph.downstream]
        if follow and all(map(_changes_layout, follow)):
            # A slow transpose that has other users would be made once more.
            is_shared = any(len(graph.users[y]) > 1 for y in old.operands if y in graph.downstream)
            if not (is_shared and is_slow_to_load(follow[0])) or is_primitive(node, "real", "imag"):
                return _ahead_of_change(node, follow) or node
        if _changes_layout(node) and old in graph.upstream and old not in graph.downstream:
            (x,) = node.operands
            if isinstance(x, Elementwise) and len(graph.users[old.operands[0]]) == 1:
                return _Change.of(node).applied(x, {}) or node
        return node

    return rebuild(graph, visit)


def cast_after_broadcasts(graph: Graph) -> Graph:
    """Lets a kernel load a real factor as it is, where JAX would store it as complex first."""

    def visit(old: Node, operands: Sequence[Node]) -> Node:
        node = with_operands(old, operands)
        if movement_of(node) != Movement.BROADCAST or not _makes_complex(operands[0]):
            return node
        # A total that a kernel has made is not loaded, and must stay beside its broadcast.
        is_beside = all(y in graph.downstream or y in graph.upstream for y in graph.users[old])
        if is_beside and old not in graph.downstream:
            return cast(reindexed(operands[0].operands[0], node.index), node.dtype)
        return node

    return rebuild(graph, visit)


def _makes_complex(node: Node) -> bool:
    is_cast = is_primitive(node, "convert_element_type") and node.dtype.kind == "c"
    return is_cast and node.operands[0].dtype == np.finfo(node.dtype).dtype


def _changes_layout(node: Node) -> bool:
    return isinstance(node, Reshape) or movement_of(node) == Movement.TRANSPOSE


@dataclasses.dataclass(frozen=True)
class _Change:
    """A transpose, or if it has no order a reshape."""

    before: Shape
    after: Shape
    order: tuple[int, ...] | None

    @classmethod
    def of(cls, node: Node) -> "_Change":
        order = None if isinstance(node, Reshape) else node.index.sources
        return cls(node.operands[0].shape, node.shape, order)

    def inverse(self) -> "_Change":
        order = self.order and tuple(np.argsort(self.order).tolist())
        return _Change(self.after, self.before, order)

    def blocks(self) -> Iterator[tuple[range, range]]:
        """Yields the smallest ranges of axes, before and after, that hold the same elements."""
        if self.order:
            yield from ((range(i, i + 1), range(j, j + 1)) for j, i in enumerate(self.order))
            return
        old, new = (
            {math.prod(shape[:axis]): axis for axis in range(len(shape) + 1)}
            for shape in (self.before, self.after)
        )
        for start, end in itertools.pairwise(sorted(old.keys() & new.keys())):
            yield range(old[start], old[end]), range(new[start], new[end])

    def sources(self, axes: Sequence[int]) -> list[int] | None:
        """Returns the earlier axes that hold the same elements as those, if there are such."""
        touched = [(old, new) for old, new in self.blocks() if not set(new).isdisjoint(axes)]
        is_whole = all(set(new) <= set(axes) for _, new in touched)
        return [axis for old, _ in touched for axis in old] if is_whole else None

    def plainly(self, x: Node, shape: Shape) -> Node:
        if self.order:
            return reindexed(x, index_map.transposition(x.shape, self.order))
        return reshaped(x, shape)

    def applied(self, x: Node, made: dict[Node, Node | None], depth: int = 0) -> Node | None:
        """Returns `x` rearranged from its leaves on, or None if that would copy a large array."""
        if x not in made:
            made[x] = self._applied(x, made, depth + 1)
        return made[x]

    def _applied(self, x: Node, made: dict[Node, Node | None], depth: int) -> Node | None:
        if isinstance(x, Elementwise) and is_step(x) and depth <= _MAX_DEPTH:
            operands = [y for y in (self.applied(y, made, depth) for y in x.operands) if y]
            is_whole = len(operands) == len(x.operands)
            return (
                dataclasses.replace(x, shape=self.after, operands=(*operands,))
                if is_whole
                else None
            )
        if movement_of(x) == Movement.BROADCAST:
            walking = [axis for axis, source in enumerate(x.index.sources) if source is not None]
            if (places := self.inverse().sources(walking)) is None:
                return None
            places, source = sorted(places), x.operands[0]
            source = reshaped(source, tuple(x.shape[axis] for axis in walking))
            if self.order:
                order = [walking.index(self.order[axis]) for axis in places]
                source = reindexed(source, index_map.transposition(source.shape, order))
            source = reshaped(source, tuple(self.after[axis] for axis in places))
            return broadcast(source, self.after, tuple(places))
        moved = self.plainly(x, self.after)
        return None if is_slow_to_load(moved) and uniform_value(x) is None else moved


def _ahead_of_change(node: Node, changed: Sequence[Node]) -> Node | None:
    """Returns the node computed before the change of layout that its `changed` operands have."""
    change, x = _Change.of(changed[0]), changed[0].operands[0]
    if any(_Change.of(y) != change for y in changed):
        return None
    if isinstance(node, Elementwise) and is_step(node):
        moved = change.inverse().applied(node, {y: y.operands[0] for y in changed})
        return moved and change.plainly(moved, node.shape)
    if isinstance(node, Reduce) and (axes := change.sources(node.axes)):
        return change.plainly(reduced(x, node.combiner, axes, eqn=node.eqn), node.shape)
    if isinstance(node, OverlapAdd) and change.order == (
        *range(x.ndim - 2),
        x.ndim - 1,
        x.ndim - 2,
    ):
        points, frames = node.frame_axis, node.point_axis
        return dataclasses.replace(node, operands=(x,), point_axis=points, frame_axis=frames)
    if not isinstance(node, Fourier) or len(long_axes(x.shape)) < x.ndim:
        return None
    sources = {axis: change.sources([axis]) or [] for axis in node.transform.axes}
    if any(len(found) != 1 for found in sources.values()):
        return None
    numbers = {axis: found[0] for axis, found in sources.items()}
    sizes = {numbers[axis]: node.shape[axis] for axis in numbers}
    shape = tuple(sizes.get(axis, size) for axis, size in enumerate(x.shape))
    moved = with_axes_renumbered(node, numbers, shape=shape, operands=(x,))
    return change.plainly(moved, node.shape)
