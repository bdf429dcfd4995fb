"""Turns a group into the phases of a kernel.

The group's nodes have levels. Each level is its transforms, and then the maps that compute its
other nodes. A node that a later level needs waits in a buffer.
"""

import itertools
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxops._rewrite.fusion import elementwise, runs
from jaxops._rewrite.fusion.device import Device
from jaxops._rewrite.fusion.elementwise import Value
from jaxops._rewrite.fusion.grouping import Group
from jaxops._rewrite.fusion.instructions import Instruction, Real, Writer
from jaxops._rewrite.fusion.nodes import (
    Elementwise,
    Node,
    OnLines,
    OverlapAdded,
    Selected,
    Shape,
    Stacked,
    uniform_value,
)
from jaxops._rewrite.fusion.views import as_view

# For each axis of a node, its index at the map's first point or line, and the step to the next.
Index = tuple[tuple[int, int], ...]


class Access(NamedTuple):
    array: Any  # A node, or the number of a buffer.
    # For each axis of the array: the first index, and then the step for each axis of the kernel.
    rows: tuple[Shape, ...]
    part: int = 0  # 1 for the imaginary parts alone.


class Map(NamedTuple):
    points: int
    instructions: Sequence[tuple[Instruction, tuple[Real, ...]]]  # Each with its outputs.


class Transform(NamedTuple):
    """Or an overlap."""

    node: OnLines
    buffer: int


class Output(NamedTuple):
    node: Node
    buffer: int | None = None  # None if it goes to a result.
    place: tuple[Stacked, int] | None = None  # If it is only a part of that result.


def width_of(node: Node) -> int:
    return 2 if node.dtype.kind == "c" else 1


def levels_of(group: Group) -> dict[Node, int]:
    levels: dict[Node, int] = {}
    shifted: set[Node] = set()  # Those with a selection of their own level beneath them.
    for node in group.nodes:
        level = max(levels.get(x, 0) for x in node.operands)
        is_nested = any(x in shifted and levels[x] == level for x in node.operands)
        # Selections of selections would compute the same point again and again.
        level += isinstance(node, OnLines) or (isinstance(node, Selected) and is_nested)
        if isinstance(node, Selected) or (isinstance(node, Elementwise) and is_nested):
            shifted.add(node)
        levels[node] = level
    return levels


class Kernel:
    """Of the nodes that it does not own, it loads all but those that are `computed`."""

    def __init__(
        self,
        group: Group,
        results: Sequence[Node],
        computed: Container[Node],
        owned: Container[Node],
        device: Device,
    ) -> None:
        self.group, self.results, self._computed, self._owned = group, results, computed, owned
        self._device = device
        self.phases: list[Map | Transform] = []
        self.absorbed: dict[Node, None] = {}
        self.levels_with_steps = 0  # XLA would run a loop for each.
        self.buffers = self.longest_kept_line = 0
        self._axis, self._precision = group.lines.axis, group.lines.precision
        self._levels = levels_of(group)
        self._buffers: dict[Node, int] = {}  # Those that hold a node of an earlier phase.
        self._free: list[int] = []
        self._write_levels()
        arrays = dict.fromkeys(access.array for _, access in self.array_moves())
        self.operands = [x for x in arrays if x not in self._levels]

    @property
    def overlaps(self) -> list[OverlapAdded]:
        nodes = (phase.node for phase in self.phases if isinstance(phase, Transform))
        return [x for x in nodes if isinstance(x, OverlapAdded)]

    def array_moves(self) -> Iterator[tuple[int, Access]]:
        """The loads and stores of arrays in order, each with the number of its phase."""
        for number, phase in enumerate(self.phases):
            for (_, _, access), _ in phase.instructions if isinstance(phase, Map) else ():
                if isinstance(access, Access) and isinstance(access.array, Node):
                    yield number, access

    def _write_levels(self) -> None:
        levels = {x: level for x, level in self._levels.items() if not isinstance(x, Stacked)}
        by_level: dict[int, list[Node]] = defaultdict(list)
        last_use: dict[Node, int] = {}  # The level of the last map that needs each node.
        for node, level in levels.items():
            by_level[level].append(node)
            for x in levels.keys() & node.operands:
                last_use[x] = max(last_use.get(x, 0), level - isinstance(node, OnLines))
        stores = _stores(self.results)

        def add_transform(node: OnLines, buffer: int) -> None:
            self.phases.append(Transform(node, buffer))
            self._buffers[node] = buffer
            if node not in last_use:
                self._write_maps(stores.pop(node, ()))
                self._free.append(self._buffers.pop(node))

        for level in range(max(by_level) + 1):
            steps = len(self.absorbed)
            transforms = [x for x in by_level[level + 1] if isinstance(x, OnLines)]
            for node in self._with_maps_of_their_own(transforms):
                transforms.remove(node)
                self._write_maps([Output(node.operands[0], buffer := self._take_buffer())])
                add_transform(node, buffer)
            waiting = (x for x in by_level[level] if last_use.get(x, 0) > level)
            kept = {x: self._take_buffer() for x in waiting if x not in self._buffers}
            filled = {x: self._take_buffer() for x in transforms}
            self._write_maps(
                [
                    *(Output(x.operands[0], buffer) for x, buffer in filled.items()),
                    *(Output(x, buffer) for x, buffer in kept.items()),
                    *(output for x in by_level[level] for output in stores.pop(x, ())),
                ]
            )
            self.levels_with_steps += len(self.absorbed) > steps
            for spent in [x for x in self._buffers if last_use[x] == level]:
                self._free.append(self._buffers.pop(spent))
            self._buffers |= kept
            for node, buffer in filled.items():
                add_transform(node, buffer)

    def _with_maps_of_their_own(self, transforms: Sequence[OnLines]) -> Sequence[OnLines]:
        """A transform can take over the map just before it: any on a GPU, and a copy on the CPU."""
        if self._device.is_gpu:
            return transforms[:-1]
        return [x for x in transforms if not self._is_computed(x.operands[0])]

    def _is_computed(self, node: Node) -> bool:
        return node in self._levels or node in self._computed

    def _take_buffer(self) -> int:
        if not self._free:
            self._free.append(self.buffers)
            self.buffers += 1
        return self._free.pop()

    def _write_maps(self, outputs: Sequence[Output]) -> None:
        """One for each stretch of points in which every selection stays within one run."""
        axes = range(len(self.group.lines.batch))
        # The first output's maps come last, where they stand beside its transform.
        for size in reversed(dict.fromkeys(y.node.shape[self._axis] for y in outputs)):
            first = 0
            while first < size:
                self._writer, self._points = Writer(), size - first
                self._values: dict[tuple[Node, Index], Value] = {}
                index = tuple((first * (axis == self._axis), 1) for axis in axes)
                made = [
                    (y, self._value(y.node, index))
                    for y in outputs
                    if y.node.shape[self._axis] == size
                ]
                # Stores come after all loads, so that a result can take an operand's memory.
                for output, value in made:
                    self._store(output, index, value)
                self.phases.append(Map(self._points, self._writer.finished()))
                first += self._points

    def _value(self, root: Node, index: Index) -> Value:
        """It keeps a stack of its own, since an expression may be deeper than Python's."""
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
                values[key] = (
                    values[needed[0]] if needed else (self._writer.real(0),) * width_of(node)
                )
        return values[root, index]

    def _operands(self, node: Node, index: Index) -> list[tuple[Node, Index]] | None:
        """None if the node is loaded. A selection has none where it is zeros."""
        if node in self._buffers or not self._is_computed(node):
            return None
        if isinstance(node, Elementwise):
            return (
                [(x, index) for x in node.operands]
                if elementwise.fits(node, self._precision)
                else None
            )
        lines = node.selections
        if not all(
            runs.is_strided_slice(line) for axis, line in enumerate(lines) if axis != self._axis
        ):
            return None
        inner = []
        for axis, (line, at) in enumerate(zip(lines, index, strict=True)):
            size, start, step = runs.follow(line, runs.Run(self._points, *at))
            self._points = size if axis == self._axis else self._points
            if start is None:
                return []
            inner.append((start, step))
        return [(node.operands[0], tuple(inner))]

    def _leaf(self, node: Node, index: Index) -> Value:
        if (value := uniform_value(node)) is not None:
            return tuple(map(self._writer.real, (value.real, value.imag)[: width_of(node)]))
        if node in self._buffers:
            return self._move(node, self._in_buffer(node, self._buffers[node], index))
        return self._move(node, _through_views(node, _rows(index), self._owned))

    def _store(self, output: Output, index: Index, value: Value) -> None:
        (node, buffer, place), rows = output, _rows(index)
        if buffer is not None:
            access = self._in_buffer(node, buffer, index)
        elif place is None:
            access = Access(node, rows)
        else:
            stack, position = place
            row = (position, *[0] * node.ndim)
            access = Access(stack, (*rows[: stack.axis], row, *rows[stack.axis :]))
        self._move(node, access, value)

    def _in_buffer(self, node: Node, buffer: int, index: Index) -> Access:
        width = width_of(node)
        self.longest_kept_line = max(self.longest_kept_line, node.shape[self._axis] * width)
        return Access(buffer, (tuple(width * number for number in index[self._axis]),))

    def _move(self, node: Node, access: Access, value: Value = ()) -> Value:
        """Stores the value if there is one, and otherwise loads it."""
        width, name = width_of(node), "store" if value else "load"
        if width == 2 and (
            isinstance(access.array, int) or np.finfo(node.dtype).dtype == self._precision
        ):
            return self._writer.write(f"{name}_complex", *value, detail=access)
        parts = (
            self._writer.write(name, *value[part : part + 1], detail=access._replace(part=part))
            for part in range(width)
        )
        return tuple(itertools.chain.from_iterable(parts))


def _stores(results: Sequence[Node]) -> dict[Node, list[Output]]:
    stores: dict[Node, list[Output]] = defaultdict(list)
    for x in results:
        if isinstance(x, Stacked):
            for position, part in enumerate(x.operands):
                stores[part].append(Output(part, None, (x, position)))
        elif not isinstance(x, OverlapAdded):
            stores[x].append(Output(x))
    return stores


def _rows(index: Index) -> tuple[Shape, ...]:
    """As an Access has it."""
    axes = range(len(index))
    return tuple(
        (start, *(step * (i == axis) for i in axes)) for axis, (start, step) in enumerate(index)
    )


def _through_views(node: Node, index: Sequence[Shape], owned: Container[Node]) -> Access:
    """Goes to the array whose elements these are, so that XLA need not make the node.

    A kernel that owns a crop stores only that.
    """
    rows = np.array(index, np.int64).reshape(node.ndim, node.ndim + 1)
    while node not in owned and (view := as_view(node)) is not None:
        node, (starts, steps) = node.operands[0], view
        rows = steps @ rows
        rows[:, 0] += starts
    return Access(node, tuple(map(tuple, rows.tolist())))
