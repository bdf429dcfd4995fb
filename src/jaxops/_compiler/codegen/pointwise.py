"""Writes the instructions of one pointwise loop: what it stores, and all that this is made from."""

import itertools
import math
from collections.abc import Callable, Container, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jax.extend.core import Primitive

from jaxops._compiler.codegen import elementwise, gathering, integers
from jaxops._compiler.codegen.accesses import Access, Index, width_of
from jaxops._compiler.codegen.elementwise import Value
from jaxops._compiler.codegen.instructions import Instruction, Integer, Output, Real, Writer
from jaxops._compiler.ir import index_map, runs
from jaxops._compiler.ir.index_map import Axis, IndexMap, Movement, all_of, changed_at
from jaxops._compiler.ir.nodes import (
    Concatenate,
    Elementwise,
    Gather,
    Iota,
    Node,
    Pack,
    Stack,
    uniform_value,
)
from jaxops._compiler.ir.runs import Run, Runs
from jaxops._compiler.schedule.groups import Domain
from jaxops._compiler.schedule.legality import is_view

_MAX_BREAKS = 32  # The most breaks in the addresses of one load.


class Loop(NamedTuple):
    """A phase that runs its instructions for each point of a stretch of the line."""

    points: int
    instructions: Sequence[tuple[Instruction, tuple[Output, ...]]]  # Each comes with its outputs.


class Store(NamedTuple):
    node: Node
    buffer: int | None = None  # None if the node is stored to memory.
    # The placement that the node is stored into, and its position among the operands.
    place: tuple[Node, int] | None = None
    combiner: Primitive | None = None  # What combines the node with the buffer's old contents.


class _Operand(NamedTuple):
    node: Node
    elements: IndexMap
    # The batch axes along which a shift takes this operand for only some lines, with their runs.
    padded: tuple[tuple[int, Runs], ...] = ()


class LoopWriter:
    """Writes the loops of one kernel.

    Args:
        serial_axis: the batch axis along which the kernel repeats its phases, if any.
        buffers: the buffers that hold nodes, which the kernel keeps up to date.
        is_computed: whether the kernel computes a node, rather than loads it.
        owned: the nodes of all groups.
    """

    def __init__(
        self,
        domain: Domain,
        serial_axis: int | None,
        buffers: Mapping[Node, int],
        is_computed: Callable[[Node], bool],
        owned: Container[Node],
    ) -> None:
        self._axis, self._precision, self._serial_axis = domain.axis, domain.precision, serial_axis
        self._buffers, self._is_computed, self._owned = buffers, is_computed, owned
        self.absorbed: dict[Node, None] = {}  # The steps that the loops compute, in order.

    def loops(self, outputs: Sequence[Store]) -> list[Loop]:
        """Returns a loop for each stretch of points in which no shift leaves its run."""
        loops = []
        # The first output's loops come last, where they stand beside its transform.
        for size in reversed(dict.fromkeys(y.node.shape[self._axis] for y in outputs)):
            alike, first = [y for y in outputs if y.node.shape[self._axis] == size], 0
            while first < size:
                packs = (y.place[0] for y in alike if y.place and isinstance(y.place[0], Pack))
                parts = (size // x.shape[0] for x in packs if x.axis == self._axis)
                points, self._points = 0, min(n - first % n for n in (size, *parts))
                # A shift whose run ends early shortens `_points`, and the loop is begun again.
                while points != self._points:
                    points = self._points
                    self._write_loop(alike, Run(points, first))
                loops.append(Loop(points, self._writer.finished()))
                first += points
        return loops

    def _write_loop(self, outputs: Sequence[Store], points: Run) -> None:
        self._writer, shape = Writer(), outputs[0].node.shape
        self._values: dict[tuple[Node, IndexMap], Value] = {}
        index = index_map.selection(shape, changed_at(all_of(shape), self._axis, (points,)))
        values = [self._value(y.node, index) for y in outputs]
        for i, (node, buffer, _, combiner) in enumerate(outputs):
            if combiner:
                totals = self._move(Access(node, index, buffer))
                pairs = zip(totals, values[i], strict=True)
                values[i] = tuple(x.apply(elementwise.COMBINERS[combiner], y) for x, y in pairs)
        # Stores come after all loads, so that a result can take an operand's memory.
        for (node, buffer, place, _), value in zip(outputs, values, strict=True):
            self._move(_placed(index, *place) if place else Access(node, index, buffer), value)

    def _value(self, root: Node, index: IndexMap) -> Value:
        """Writes the instructions for a node. The explicit stack allows very deep expressions."""
        values, pending = self._values, [(root, index)]
        while pending:
            node, at = key = pending[-1]
            needed = [] if key in values else self._operands(node, at)
            if missing := [(x.node, x.elements) for x in needed or () if x[:2] not in values]:
                pending += reversed(missing)
                continue
            pending.pop()
            if key in values:
                continue
            if needed is None:
                values[key] = self._leaf(node, at)
                continue
            self.absorbed[node] = None
            operands = [values[x.node, x.elements] for x in needed]
            if isinstance(node, Elementwise):
                values[key] = elementwise.write(node, operands, self._precision)
            else:
                values[key] = self._chosen(node, needed, operands)
        return values[root, index]

    def _operands(self, node: Node, index: IndexMap) -> list[_Operand] | None:
        """Returns what the node is computed from: nothing for padding, and None if it is loaded."""
        if node in self._buffers or not self._is_computed(node):
            return None
        if isinstance(node, Elementwise):
            is_fit = elementwise.fits(node, self._precision)
            return [_Operand(x, index) for x in node.operands] if is_fit else None
        maps = [index.after(inner) for inner in _maps_of(node)]
        for lines in (inner.lines for inner in maps):
            is_serial = self._serial_axis is not None and len(lines[self._serial_axis]) > 1
            if is_serial or sum(map(len, changed_at(lines, self._axis))) > _MAX_BREAKS:
                return None
        operands = []
        for x, inner in zip(node.operands, maps, strict=True):
            run, *_ = inner.lines[self._axis]
            self._points = min(self._points, run.size)
            lines = changed_at(inner.lines, self._axis, (run,))
            if all(map(runs.without_zeros, lines)):
                padded = tuple((j, line) for j, line in enumerate(lines) if runs.has_zeros(line))
                axes = tuple(map(Axis, inner.sources, map(_clamped, lines)))
                operands.append(_Operand(x, IndexMap(x.shape, axes, inner.offsets), padded))
        return operands

    def _chosen(self, node: Node, operands: Sequence[_Operand], values: Sequence[Value]) -> Value:
        """Returns a shift's value: that of the operand which has this line, or else zero."""
        chosen = self._constant(node, 0)
        for position, (operand, value) in enumerate(zip(operands, values, strict=True)):
            # The lines that no later operand of a concatenation has are the first operand's.
            if not operand.padded or (position == 0 and isinstance(node, Concatenate)):
                chosen = value
                continue
            has_line = self._writer.real(1)
            for axis, line in operand.padded:
                has_line *= self._is_filled(operand.elements.shape, axis, line)
            chosen = tuple(
                old.choose(has_line, new) if isinstance(old, Integer) else has_line.where(new, old)
                for old, new in zip(chosen, value, strict=True)
            )
        return chosen

    def _is_filled(self, shape: index_map.Shape, axis: int, line: Runs) -> Real:
        own = Index(index_map.selection(shape, all_of(shape)), axis)
        (position,), total = self._writer.write("index", detail=own), self._writer.real(0)
        for size, start, _ in runs.filled(line):
            total += (position < (start or 0) + size) - (position < start)
        return total

    def _constant(self, node: Node, value: complex) -> Value:
        return elementwise.constant(self._writer, value, node.dtype, self._precision)

    def _leaf(self, node: Node, index: IndexMap, in_memory: bool = False) -> Value:
        if (value := uniform_value(node)) is not None:
            return self._constant(node, value)
        if node in self._buffers and not in_memory:
            return self._move(Access(node, index, self._buffers[node]))
        # A view is read from its source, so that XLA need not make it. A kernel that owns a crop
        # stores only that crop, though.
        is_framed = False
        while node not in self._owned and is_view(node):
            is_framed |= node.index.movement == Movement.STRIDED
            node, index = node.operands[0], index.after(node.index)
        if isinstance(node, Iota):
            (position,) = self._writer.write("index", detail=Index(index, node.axis))
            return elementwise.iota(position, node.dtype, self._precision)
        if node not in self._owned and gathering.can_gather(node, self._precision):
            if isinstance(node, Gather) and gathering.gains(node, index):
                return gathering.windows(self._writer, node, index, self._start)
            if is_framed and gathering.is_padding_of_array(node):
                return gathering.padded(self._writer, node, index)
        return self._move(Access(node, index))

    def _start(self, starts: Node, index: IndexMap, size: int) -> Integer:
        """Loads a gather's start. If that counts negative indices from the end, the kernel does."""
        while starts not in self._owned and is_view(starts):
            starts, index = starts.operands[0], index.after(starts.index)
        given = None if starts in self._owned else gathering.signed_indices(starts, size)
        (start,) = self._leaf(given or starts, index, in_memory=True)
        start = start if isinstance(start, Integer) else start.apply("to_integer")
        return start.choose(start < 0, start + size) if given else start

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


def _maps_of(shift: Node) -> list[IndexMap]:
    """Returns a selection for each operand, with zeros where the shift takes none of its points."""
    if not isinstance(shift, Concatenate):
        return [shift.index]
    maps, first, axis = [], 0, shift.axis
    for x in shift.operands:
        line = runs.padded(x.shape[axis], first, shift.shape[axis] - first - x.shape[axis])
        maps.append(index_map.selection(x.shape, changed_at(all_of(x.shape), axis, line)))
        first += x.shape[axis]
    return maps


def _clamped(line: Runs) -> Runs:
    """Replaces zeros by some index that the line has, so that every line has an address."""
    first = runs.without_zeros(line)[0].start
    return tuple(Run(run.size, first, 0) if run.start is None else run for run in line)


def _placed(index: IndexMap, place: Node, position: int) -> Access:
    """Returns the access to a stack, transpose or pack, given the index into an operand of it."""
    if isinstance(place, Pack):
        return _packed(index, place)
    if isinstance(place, Stack):
        sources = [j + (j >= place.axis) for j in range(place.ndim - 1)]
        offsets = changed_at((0,) * place.ndim, place.axis, position)
    else:
        sources, offsets = np.argsort(place.index.sources).tolist(), (0,) * place.ndim
    return Access(place, IndexMap(place.shape, tuple(map(Axis, sources, index.lines)), offsets))


def _packed(index: IndexMap, pack: Pack) -> Access:
    """Returns the access to a pack, whose parts lie one after another as an exchange needs them.

    The index along the axis that is cut runs on from one part into the next, as addresses do.
    """
    sources = (1 + np.argsort(pack.index.sources[1:])).tolist()
    parts, size = pack.shape[0], pack.shape[sources[pack.axis]]
    pitch = math.prod(pack.shape[1 : sources[pack.axis] + 1])
    line = runs.composed(index.lines[pack.axis], tuple(Run(size, i * pitch) for i in range(parts)))
    axes = map(Axis, sources, changed_at(index.lines, pack.axis, line))
    return Access(pack, IndexMap(pack.shape, tuple(axes), (0,) * pack.ndim))
