"""Turns a group into the phases of a kernel: its transforms, and pointwise loops between them.

The nodes of each depth (see `depths_of`) are the transforms of that depth, followed by the loops
that compute the others. A node that a greater depth needs waits in a buffer on the chip.

A kernel that accumulates clears its totals, repeats the phases that add to them, and then goes on
from the totals.
"""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from jaxops._compiler.codegen.accesses import Access, Index
from jaxops._compiler.codegen.pointwise import Loop, LoopWriter, Store
from jaxops._compiler.ir.building import uniform
from jaxops._compiler.ir.nodes import (
    Accumulate,
    AxisTransform,
    LineOperation,
    LineReduce,
    Node,
    OverlapAdd,
    Stored,
    Unpack,
    is_placement,
)
from jaxops._compiler.schedule.costs import is_costly
from jaxops._compiler.schedule.groups import Group, depths_of
from jaxops._compiler.schedule.legality import last_steps
from jaxops._compiler.target import Target

Detail = TypeVar("Detail", Access, Index)
_IDENTITIES = {"add": 0, "max": -np.inf, "min": np.inf}


class LinePhase(NamedTuple):
    """A phase that transforms or reduces a buffer's line, or adds it to a signal as a frame."""

    node: LineOperation
    buffer: int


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
        self.group, self.results, self._computed = group, results, computed
        self.is_gpu = target.is_gpu
        self.phases: list[Loop | LinePhase] = []
        self.accumulations = [x for x in group.nodes if isinstance(x, Accumulate)]
        self.serial_axis = self.accumulations[0].axis if self.accumulations else None
        self.span = self.accumulations[0].span if self.accumulations else 1
        self.repeated = range(0)  # The phases that run once for each slice of a span.
        self.loops_in_xla = 0  # How many passes over memory XLA would make for the absorbed steps.
        self.buffers = 0
        self._depths = depths_of(group)
        self._buffers: dict[Node, int] = {}  # The buffers that hold a node of an earlier phase.
        self._free: list[int] = []
        self._writer = LoopWriter(
            group.domain, self.serial_axis, self._buffers, self._is_computed, owned
        )
        self.absorbed = self._writer.absorbed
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

    def gathers(self, x: Node) -> bool:
        """Whether the kernel reads `x` at computed addresses, which assume a plain layout."""
        return any(move.node is x and move.is_gathered for _, move in self.array_moves())

    def _write_phases(self) -> None:
        depths = {x: depth for x, depth in self._depths.items() if not is_placement(x)}
        by_depth: dict[int, list[Node]] = defaultdict(list)
        last_use: dict[Node, int] = {}  # The depth of the last loop that needs each node.
        for node, depth in depths.items():
            by_depth[depth].append(node)
            for x in () if isinstance(node, Accumulate) else depths.keys() & node.operands:
                last_use[x] = max(last_use.get(x, 0), depth - isinstance(node, LineOperation))
        stores = _stores(self.results)
        for total in self.accumulations:
            buffer = self._buffers[total] = self._take_buffer()
            stores[total.operands[0]].append(Store(total.operands[0], buffer, None, total.combiner))
            last_use.setdefault(total, depths[total])
            start = uniform(total.shape, total.dtype, _IDENTITIES[total.combiner.name])
            self._write_loops([Store(start, buffer)])
        first_repeated = len(self.phases)

        def add_transform(node: LineOperation, buffer: int) -> None:
            if not isinstance(node, Stored | Unpack):
                self.phases.append(LinePhase(node, buffer))
            self._buffers[node] = buffer
            if node not in last_use:
                self._write_loops(stores.pop(node, ()))
                self._free.append(self._buffers.pop(node))

        for depth in range(max(by_depth) + 1):
            if self.accumulations and depth == depths[self.accumulations[0]]:
                self.repeated = range(first_repeated, len(self.phases))
            steps = len(self.absorbed)
            transforms = [x for x in by_depth[depth + 1] if isinstance(x, LineOperation)]
            # The first of those that share a loop can run it within its own first stage.
            transforms.sort(key=lambda x: isinstance(x, LineReduce))
            for node in self._with_loops_of_their_own(transforms):
                transforms.remove(node)
                self._write_loops([Store(node.operands[0], buffer := self._take_buffer())])
                add_transform(node, buffer)
            waiting = (x for x in by_depth[depth] if last_use.get(x, 0) > depth)
            kept = {x: self._take_buffer() for x in waiting if x not in self._buffers}
            filled = {x: self._take_buffer() for x in transforms}
            self._write_loops(
                [
                    *(Store(x.operands[0], buffer) for x, buffer in filled.items()),
                    *(Store(x, buffer) for x, buffer in kept.items()),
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
        if self.is_gpu:
            # A reduction beside a transform shares its loop, rather than repeat a costly function.
            has_transform = any(isinstance(x, AxisTransform) for x in transforms)
            sums = (x for x in transforms if isinstance(x, LineReduce) and has_transform)
            shared = [x for x in sums if any(map(is_costly, last_steps(x.operands[0])))]
            return [x for x in transforms if x not in shared][:-1]
        return [x for x in transforms if not self._is_computed(x.operands[0])]

    def _is_computed(self, node: Node) -> bool:
        return node in self._depths or node in self._computed

    def _take_buffer(self) -> int:
        if not self._free:
            self._free.append(self.buffers)
            self.buffers += 1
        return self._free.pop()

    def _write_loops(self, outputs: Sequence[Store]) -> None:
        self.phases += self._writer.loops(outputs)


def _stores(results: Sequence[Node]) -> dict[Node, list[Store]]:
    stores: dict[Node, list[Store]] = defaultdict(list)
    for x in results:
        if is_placement(x):
            for position, part in enumerate(x.operands):
                stores[part].append(Store(part, None, (x, position)))
        elif not isinstance(x, OverlapAdd):
            stores[x].append(Store(x))
    return stores
