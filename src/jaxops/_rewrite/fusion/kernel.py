"""Writes the program of one group. common/fusion/program.h has its format.

The group's nodes have levels. Each level is its transforms, and then the maps that compute its other
nodes. A node that a later level needs waits in a buffer.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jaxops._core import native
from jaxops._fourier.fft import Kind
from jaxops._rewrite.fusion import elementwise, runs
from jaxops._rewrite.fusion.elementwise import DOUBLE, Value
from jaxops._rewrite.fusion.grouping import Group
from jaxops._rewrite.fusion.instructions import Writer, bits_of, encoded
from jaxops._rewrite.fusion.nodes import (
    AxisTransform,
    Broadcast,
    Elementwise,
    Node,
    Selected,
    Shape,
    uniform_value,
)

# For each axis of a node, its index at the map's first point or line, and the step to the next.
Index = tuple[tuple[int, int], ...]


class Access(NamedTuple):
    array: Node | int  # Or the number of a buffer.
    offset: int
    step: int
    strides: Shape = ()  # For each axis of the batch.


class Output(NamedTuple):
    node: Node
    buffer: int | None  # None if it is a result.


def levels_of(group: Group) -> dict[Node, int]:
    levels: dict[Node, int] = {}
    shifted: set[Node] = set()  # Those with a selection of their own level beneath them.
    for node in group.nodes:
        level = max(levels.get(x, 0) for x in node.operands)
        is_nested = any(x in shifted and levels[x] == level for x in node.operands)
        # Selections of selections would compute the same point again and again.
        level += isinstance(node, AxisTransform) or (isinstance(node, Selected) and is_nested)
        if isinstance(node, Selected) or (isinstance(node, Elementwise) and is_nested):
            shifted.add(node)
        levels[node] = level
    return levels


class Kernel:
    """`computes` says whether it computes a node that it does not own, or else loads it."""

    def __init__(self, group: Group, results: Sequence[Node], computes: Callable[[Node], bool]) -> None:
        self.group, self.results, self._computes = group, results, computes
        self.absorbed: dict[Node, None] = {}
        self.levels_with_steps = 0  # XLA would run a loop for each.
        self._axis, self._precision = group.lines.axis, group.lines.precision
        self._levels = levels_of(group)
        self._buffers: dict[Node, int] = {}  # Those that hold a node of an earlier phase.
        self._free: list[int] = []
        self._buffer_count = self._buffer_size = 0
        self._phases: list[tuple[list[int], list]] = []  # The first words, and any instructions.
        self._write_levels()
        self._accesses = [
            instruction.detail
            for _, instructions in self._phases
            for instruction, _ in instructions
            if isinstance(instruction.detail, Access) and isinstance(instruction.detail.array, Node)
        ]
        arrays = dict.fromkeys(access.array for access in self._accesses)
        self.operands = [x for x in arrays if x not in self._levels]

    def _write_levels(self) -> None:
        levels = self._levels
        by_level: dict[int, list[Node]] = defaultdict(list)
        last_use = dict(levels)
        for node, level in levels.items():
            by_level[level].append(node)
            for x in levels.keys() & node.operands:
                last_use[x] = max(last_use[x], level - isinstance(node, AxisTransform))
        for level in range(max(by_level) + 1):
            transforms = [x for x in by_level[level + 1] if isinstance(x, AxisTransform)]
            kept = [x for x in by_level[level] if last_use[x] > level and x not in self._buffers]
            filled = {node: self._take_buffer() for node in (*transforms, *kept)}
            outputs = [Output(x.operands[0], filled[x]) for x in transforms]
            outputs += [Output(x, filled[x]) for x in kept]
            outputs += [Output(x, None) for x in self.results if levels[x] == level]
            steps = len(self.absorbed)
            for size in dict.fromkeys(node.shape[self._axis] for node, _ in outputs):
                self._write_maps([y for y in outputs if y.node.shape[self._axis] == size], size)
            self.levels_with_steps += len(self.absorbed) > steps
            for node in [x for x in self._buffers if last_use[x] == level]:
                self._free.append(self._buffers.pop(node))
            self._buffers |= filled
            for transform in transforms:
                self._write_transform(transform, filled[transform])

    def _take_buffer(self) -> int:
        if not self._free:
            self._free.append(self._buffer_count)
            self._buffer_count += 1
        return self._free.pop()

    def _write_transform(self, node: AxisTransform, buffer: int) -> None:
        size = 2 * (node.length if node.kind == Kind.COMPLEX else node.length // 2 + 1)
        self._buffer_size = max(self._buffer_size, size)
        factors = map(bits_of, (node.scale, node.interior_weight))
        words = [1, buffer, int(node.kind), node.length, int(node.origin.transform.inverse), *factors]
        self._phases.append((words, []))

    def _write_maps(self, outputs: Sequence[Output], size: int) -> None:
        """One for each stretch of points in which every selection stays within one run."""
        first = 0
        while first < size:
            self._writer, self._count = Writer(), size - first
            self._values: dict[tuple[Node, Index], Value] = {}
            index = tuple((first * (axis == self._axis), 1) for axis in range(len(self.group.lines.batch)))
            for node, buffer in outputs:
                self._move(node if buffer is None else buffer, node, index, self._value(node, index))
                self._buffer_size = max(self._buffer_size, size * (1 if buffer is None else _width(node)))
            self._phases.append(([0, self._count], self._writer.finished()))
            first += self._count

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
                values[key] = values[needed[0]] if needed else (self._writer.real(0),) * _width(node)
        return values[root, index]

    def _operands(self, node: Node, index: Index) -> list[tuple[Node, Index]] | None:
        """None if the node is loaded. A selection has none where it is zeros."""
        if node in self._buffers or not (node in self._levels or self._computes(node)):
            return None
        if isinstance(node, Elementwise):
            return [(x, index) for x in node.operands] if elementwise.fits(node, self._precision) else None
        lines = node.selections
        if not all(runs.is_strided_slice(line) for axis, line in enumerate(lines) if axis != self._axis):
            return None
        inner = []
        for axis, (line, at) in enumerate(zip(lines, index, strict=True)):
            size, start, step = runs.follow(line, runs.Run(self._count, *at))
            self._count = size if axis == self._axis else self._count
            if start is None:
                return []
            inner.append((start, step))
        return [(node.operands[0], tuple(inner))]

    def _leaf(self, node: Node, index: Index) -> Value:
        if (value := uniform_value(node)) is not None:
            return tuple(map(self._writer.real, (value.real, value.imag)[: _width(node)]))
        return self._move(self._buffers.get(node, node), node, index)

    def _move(self, array: Node | int, node: Node, index: Index, value: Value = ()) -> Value:
        """Stores the value if there is one, and otherwise loads it."""
        width, name = _width(node), "store" if value else "load"
        if isinstance(array, Node):
            access = self._access(array, index)
        else:
            access = Access(array, *(width * number for number in index[self._axis]))
        if width == 2 and (isinstance(array, int) or np.finfo(node.dtype).dtype == self._precision):
            return self._writer.write(f"{name}_complex", *value, detail=access)
        parts = (
            self._writer.write(name, *value[i : i + 1], detail=access._replace(offset=access.offset + i))
            for i in range(width)
        )
        return tuple(itertools.chain.from_iterable(parts))

    def _access(self, node: Node, index: Index) -> Access:
        array, axes = (node.operands[0], node.axes) if isinstance(node, Broadcast) else (node, range(len(index)))
        offset, strides = 0, [0] * len(index)
        for i, axis in enumerate(axes):
            stride = _width(array) * math.prod(array.shape[i + 1 :]) * (array.shape[i] > 1)
            offset += index[axis][0] * stride
            strides[axis] = index[axis][1] * stride
        return Access(array, offset, strides[self._axis], tuple(strides))

    def program(self) -> np.ndarray:
        # An axis merges with the next wherever every access steps through them as through one.
        sizes, axes = [], []
        for axis, size in enumerate(self.group.lines.batch):
            if size == 1:
                continue
            if axes and all(a.strides[axes[-1]] == a.strides[axis] * size for a in self._accesses):
                size *= sizes.pop()
                axes.pop()
            sizes.append(size)
            axes.append(axis)
        numbers = {x: i for i, x in enumerate((*self.operands, *self.results))}

        def words_of(access: Access) -> list[int]:
            if isinstance(access.array, int):
                return [len(numbers) + access.array, access.offset, access.step]
            return [numbers[access.array], access.offset, access.step, *(access.strides[i] for i in axes)]

        words = [int(self._precision == DOUBLE), len(sizes), *sizes]
        words += [self._buffer_count, self._buffer_size, len(self._phases)]
        for start, instructions in self._phases:
            words += start + (encoded(instructions, words_of) if instructions else [])
        return sealed(words)


def sealed(words: Sequence[int]) -> np.ndarray:
    """Puts the version and the checksum in front."""
    body = np.array(words, np.int64)
    checksum = (body * np.arange(1, 2 * len(body), 2)).sum()
    return np.concatenate([[native.cpu_module().PROGRAM_VERSION, checksum], body])


def _width(node: Node) -> int:
    return 2 if node.dtype.kind == "c" else 1
