"""Turns a group into the phases of a kernel: its transforms, and pointwise loops between them.

The nodes of each depth (see `depths_of`) are the transforms of that depth, followed by the loops
that compute the others. A node that a greater depth needs waits in a buffer on the chip.
"""

import itertools
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from jaxops._compiler.codegen import elementwise, integers
from jaxops._compiler.codegen.elementwise import Value
from jaxops._compiler.codegen.instructions import Instruction, Output, Writer
from jaxops._compiler.ir import index_map, runs
from jaxops._compiler.ir.index_map import Axis, IndexMap, all_of, changed_at
from jaxops._compiler.ir.nodes import (
    AxisTransform,
    Elementwise,
    Iota,
    LineOperation,
    Node,
    OverlapAdd,
    Stack,
    uniform_value,
)
from jaxops._compiler.ir.runs import Run
from jaxops._compiler.schedule.grouping import Group, depths_of
from jaxops._compiler.schedule.legality import is_view
from jaxops._compiler.target import Target


class Access(NamedTuple):
    """What a load or a store addresses."""

    node: Node
    elements: IndexMap  # From the loop's lines and points to the node's elements.
    buffer: int | None = None  # The buffer that holds the node's line; None if it is in memory.
    part: int = 0  # 1 addresses the imaginary parts alone.


class Index(NamedTuple):
    """What an `index` instruction yields: the position along one axis of an array."""

    elements: IndexMap  # From the loop's lines and points to the array's elements.
    axis: int

    def addresses(self) -> tuple[int, list[int]]:
        return self.elements.addresses([i == self.axis for i in range(len(self.elements.offsets))])


Detail = TypeVar("Detail", Access, Index)


class Loop(NamedTuple):
    """A phase that runs its instructions for each point of a stretch of the line."""

    points: int
    instructions: Sequence[tuple[Instruction, tuple[Output, ...]]]  # Each comes with its outputs.


class LinePhase(NamedTuple):
    """A phase that transforms the line in a buffer, or adds it to a signal as one of its frames."""

    node: LineOperation
    buffer: int


class _Store(NamedTuple):
    node: Node
    buffer: int | None = None  # None if the node is stored to memory.
    place: tuple[Stack, int] | None = None  # The stack that the node is a slice of, and which.


def width_of(node: Node) -> int:
    """Returns how many real numbers make one of the node's elements."""
    return 2 if node.dtype.kind == "c" else 1


class Kernel:
    def __init__(
        self,
        group: Group,
        results: Sequence[Node],
        computed: Container[Node],
        owned: Container[Node],
        target: Target,
    ) -> None:
        """Writes the phases that store `results`.

        Args:
            computed: the nodes outside the group that the kernel computes, rather than loads.
            owned: the nodes of all groups.
        """
        self.group, self.results, self._computed, self._owned = group, results, computed, owned
        self._is_gpu = target.is_gpu
        self.phases: list[Loop | LinePhase] = []
        self.absorbed: dict[Node, None] = {}  # The steps that the loops compute, in order.
        self.loops_in_xla = 0  # How many passes over memory XLA would make for those steps.
        self.buffers = 0
        self._axis, self._precision = group.domain.axis, group.domain.precision
        self._depths = depths_of(group)
        self._buffers: dict[Node, int] = {}  # The buffers that hold a node of an earlier phase.
        self._free: list[int] = []
        self._write_phases()
        arrays = dict.fromkeys(access.node for _, access in self.array_moves())
        self.operands = [x for x in arrays if x not in self._depths]
        self.transforms = [x for x in group.nodes if isinstance(x, AxisTransform)]
        nodes = (phase.node for phase in self.phases if isinstance(phase, LinePhase))
        self.overlaps = [x for x in nodes if isinstance(x, OverlapAdd)]

    def details(self, kind: type[Detail]) -> Iterator[tuple[int, Detail]]:
        """Yields the instructions' details of that kind, each after the number of its phase."""
        for number, phase in enumerate(self.phases):
            for (_, _, detail), _ in phase.instructions if isinstance(phase, Loop) else ():
                if isinstance(detail, kind):
                    yield number, detail

    def array_moves(self) -> Iterator[tuple[int, Access]]:
        return (move for move in self.details(Access) if move[1].buffer is None)

    def _write_phases(self) -> None:
        depths = {x: depth for x, depth in self._depths.items() if not isinstance(x, Stack)}
        by_depth: dict[int, list[Node]] = defaultdict(list)
        last_use: dict[Node, int] = {}  # The depth of the last loop that needs each node.
        for node, depth in depths.items():
            by_depth[depth].append(node)
            for x in depths.keys() & node.operands:
                last_use[x] = max(last_use.get(x, 0), depth - isinstance(node, LineOperation))
        stores = _stores(self.results)

        def add_transform(node: LineOperation, buffer: int) -> None:
            self.phases.append(LinePhase(node, buffer))
            self._buffers[node] = buffer
            if node not in last_use:
                self._write_loops(stores.pop(node, ()))
                self._free.append(self._buffers.pop(node))

        for depth in range(max(by_depth) + 1):
            steps = len(self.absorbed)
            transforms = [x for x in by_depth[depth + 1] if isinstance(x, LineOperation)]
            for node in self._with_loops_of_their_own(transforms):
                transforms.remove(node)
                self._write_loops([_Store(node.operands[0], buffer := self._take_buffer())])
                add_transform(node, buffer)
            waiting = (x for x in by_depth[depth] if last_use.get(x, 0) > depth)
            kept = {x: self._take_buffer() for x in waiting if x not in self._buffers}
            filled = {x: self._take_buffer() for x in transforms}
            self._write_loops(
                [
                    *(_Store(x.operands[0], buffer) for x, buffer in filled.items()),
                    *(_Store(x, buffer) for x, buffer in kept.items()),
                    *(output for x in by_depth[depth] for output in stores.pop(x, ())),
                ]
            )
            self.loops_in_xla += len(self.absorbed) > steps
            for dead in [x for x in self._buffers if last_use[x] == depth]:
                self._free.append(self._buffers.pop(dead))
            self._buffers |= kept
            for node, buffer in filled.items():
                add_transform(node, buffer)

    def _with_loops_of_their_own(self, transforms: list[LineOperation]) -> list[LineOperation]:
        """Returns the transforms that should have their input written by a loop just before them.

        A transform runs such a loop within its first stage: any loop on a GPU, a copy on the CPU.
        """
        if self._is_gpu:
            return transforms[:-1]
        return [x for x in transforms if not self._is_computed(x.operands[0])]

    def _is_computed(self, node: Node) -> bool:
        return node in self._depths or node in self._computed

    def _take_buffer(self) -> int:
        if not self._free:
            self._free.append(self.buffers)
            self.buffers += 1
        return self._free.pop()

    def _write_loops(self, outputs: Sequence[_Store]) -> None:
        """Writes a loop for each stretch of points in which no selection leaves its run."""
        # The first output's loops come last, where they stand beside its transform.
        for size in reversed(dict.fromkeys(y.node.shape[self._axis] for y in outputs)):
            alike, first = [y for y in outputs if y.node.shape[self._axis] == size], 0
            while first < size:
                points, self._points = 0, size - first
                # A selection whose run ends early shortens `_points`, and the loop is begun again.
                while points != self._points:
                    points = self._points
                    self._write_loop(alike, Run(points, first))
                self.phases.append(Loop(points, self._writer.finished()))
                first += points

    def _write_loop(self, outputs: Sequence[_Store], points: Run) -> None:
        self._writer, shape = Writer(), outputs[0].node.shape
        self._values: dict[tuple[Node, IndexMap], Value] = {}
        index = index_map.selection(shape, changed_at(all_of(shape), self._axis, (points,)))
        values = [self._value(y.node, index) for y in outputs]
        # Stores come after all loads, so that a result can take an operand's memory.
        for (node, buffer, place), value in zip(outputs, values, strict=True):
            self._move(_in_stack(index, *place) if place else Access(node, index, buffer), value)

    def _value(self, root: Node, index: IndexMap) -> Value:
        """Writes the instructions for a node. The explicit stack allows very deep expressions."""
        values, pending = self._values, [(root, index)]
        while pending:
            node, at = key = pending[-1]
            needed = [] if key in values else self._operands(node, at)
            if missing := [x for x in needed or () if x not in values]:
                pending += reversed(missing)
                continue
            pending.pop()
            if key in values:
                continue
            if needed is None:
                values[key] = self._leaf(node, at)
                continue
            self.absorbed[node] = None
            if isinstance(node, Elementwise):
                values[key] = elementwise.write(node, [values[x] for x in needed], self._precision)
            else:
                values[key] = values[needed[0]] if needed else self._constant(node, 0)
        return values[root, index]

    def _operands(self, node: Node, index: IndexMap) -> list[tuple[Node, IndexMap]] | None:
        """Returns what the node is computed from: nothing for padding, and None if it is loaded."""
        if node in self._buffers or not self._is_computed(node):
            return None
        if isinstance(node, Elementwise):
            is_fit = elementwise.fits(node, self._precision)
            return [(x, index) for x in node.operands] if is_fit else None
        if not all(map(runs.is_strided_slice, changed_at(node.index.lines, self._axis))):
            return None
        inner = index.after(node.index)
        run, *_ = inner.axes[self._axis].runs
        self._points = min(self._points, run.size)
        if run.start is None:
            return []
        axes = changed_at(inner.axes, self._axis, Axis(self._axis, (run,)))
        return [(node.operands[0], IndexMap(inner.source_shape, axes, inner.offsets))]

    def _constant(self, node: Node, value: complex) -> Value:
        return elementwise.constant(self._writer, value, node.dtype, self._precision)

    def _leaf(self, node: Node, index: IndexMap) -> Value:
        if (value := uniform_value(node)) is not None:
            return self._constant(node, value)
        if node in self._buffers:
            return self._move(Access(node, index, self._buffers[node]))
        # A view is read from its source, so that XLA need not make it. A kernel that owns a crop
        # stores only that crop, though.
        while node not in self._owned and is_view(node):
            node, index = node.operands[0], index.after(node.index)
        if isinstance(node, Iota):
            (position,) = self._writer.write("index", detail=Index(index, node.axis))
            return elementwise.iota(position, node.dtype, self._precision)
        return self._move(Access(node, index))

    def _move(self, access: Access, value: Value = ()) -> Value:
        """Stores the value if one is given, and otherwise loads it."""
        width, name = width_of(access.node), "store" if value else "load"
        if integers.is_integer(access.node.dtype, self._precision):
            return self._writer.write(f"{name}_integer", *value, detail=access)
        is_in_memory = access.buffer is None
        if width == 2 and not (
            is_in_memory and np.finfo(access.node.dtype).dtype != self._precision
        ):
            return self._writer.write(f"{name}_complex", *value, detail=access)
        parts = (
            self._writer.write(name, *value[part : part + 1], detail=access._replace(part=part))
            for part in range(width)
        )
        return tuple(itertools.chain.from_iterable(parts))


def _stores(results: Sequence[Node]) -> dict[Node, list[_Store]]:
    stores: dict[Node, list[_Store]] = defaultdict(list)
    for x in results:
        if isinstance(x, Stack):
            for position, part in enumerate(x.operands):
                stores[part].append(_Store(part, None, (x, position)))
        elif not isinstance(x, OverlapAdd):
            stores[x].append(_Store(x))
    return stores


def _in_stack(index: IndexMap, stack: Stack, position: int) -> Access:
    """Returns the access to one slice of a stack, given the index into that slice."""
    axes = tuple(Axis(j + (j >= stack.axis), line) for j, line in enumerate(index.lines))
    offsets = changed_at((0,) * stack.ndim, stack.axis, position)
    return Access(stack, IndexMap(stack.shape, axes, offsets))
