"""Splits each transform by axis, and gathers the parts and their neighbours into groups.

A group becomes one kernel, and owns the nodes that it computes from its transforms' results. Groups
run in rounds. Each takes only what earlier rounds have made, so that no cycle can arise.
"""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from jaxops._rewrite.fusion import costs, runs
from jaxops._rewrite.fusion.axes import along, in_steps, place_of
from jaxops._rewrite.fusion.device import Device
from jaxops._rewrite.fusion.elementwise import fits
from jaxops._rewrite.fusion.nodes import (
    AxisTransform,
    Elementwise,
    Fourier,
    Node,
    OverlapAdded,
    Residual,
    Selected,
    Shape,
    Stacked,
    Strided,
    all_of,
    changed_at,
    in_order,
    plain_selections,
    users_of,
)

_MAX_TRANSFORMS = 24  # In a kernel. Each may need a buffer in cache.
_MAX_SOURCES = 8  # That are followed for each node. It keeps the search linear.


@dataclasses.dataclass(frozen=True)
class Lines:
    axis: int
    batch: Shape  # With 1 at that axis.
    precision: np.dtype


@dataclasses.dataclass(eq=False)
class Group:
    lines: Lines
    round: int
    nodes: list[Node] = dataclasses.field(default_factory=list)
    transforms: int = 0


class Grouping:
    def __init__(
        self, results: Sequence[Node], device: Device, limits: Mapping[Lines, int]
    ) -> None:
        """`limits` has the most transforms in a group, for lines that have room for only a few."""
        self._device, self._limits = device, limits
        order = in_order(results)
        users = users_of(order)
        self.owners: dict[Node, Group] = {}
        self.rounds: dict[Node, int] = {}  # After which each node can be had.
        self.left_to_xla = costs.steps_left_to_xla(order, users, device)
        # The arrays that a node without an owner is computed from, and the groups that read each.
        self._sources: dict[Node, Sequence[Node]] = {}
        self._readers: dict[tuple[Node, Lines, int], Group] = {}

        replaced: dict[Node, Node] = {}
        # Whether each transform has something to fuse with before it, and after it.
        sides = {
            x: (
                self._may_meet(x.operands[0]) or isinstance(x.operands[0], Strided),
                any(self._may_meet(y) or isinstance(y, Stacked) for y in users[x]),
            )
            for x in order
            if isinstance(x, Fourier)
        }
        for node in order:
            node.operands = tuple(replaced[x] for x in node.operands)
            replaced[node] = (
                self._split(node, *sides[node]) if isinstance(node, Fourier) else self._add(node)
            )
        self.results = [replaced[x] for x in results]

    def is_fusable(self, node: Node) -> bool:
        return costs.is_step(node) and node not in self.left_to_xla

    def _may_meet(self, node: Node) -> bool:
        return self.is_fusable(node) or isinstance(node, Fourier)

    def _split(self, node: Fourier, meets_before: bool, meets_after: bool) -> Node:
        """Axes with nothing to fuse stay one plain transform, which can finish them in cache."""
        x = node.operands[0]
        axes = self._order_of_axes(node, self._holder(x))
        may_be_plain = axes[meets_before : len(axes) - meets_after]
        sizes = {axis: (x.shape[axis], node.shape[axis]) for axis in may_be_plain}
        plain = {
            axis
            for axis in may_be_plain
            if (node.before[axis], node.after[axis])
            == plain_selections(node.transform, axis, *sizes[axis])
        }
        # Beside a kernel, one axis gains more from the layout of their array than from being plain.
        # So do several on a GPU, whose plain kernels are tuned for powers of two.
        is_tuned = not self._device.is_gpu or all(
            n.bit_count() == 1 for n in node.transform.lengths
        )
        if len(plain) < len(axes) and (len(plain) == 1 or not is_tuned):
            plain = set()
        for is_plain, some in itertools.groupby(axes, plain.__contains__):
            for part in [list(some)] if is_plain else ([axis] for axis in some):
                fourier = along(node, x, part, is_last=axes[-1] in part)
                x = self._add(fourier) if is_plain else in_steps(fourier, self._add)
        return x

    def _order_of_axes(self, node: Fourier, owner: Group | None) -> list[int]:
        """It starts where the transform before it ended, or else where the data shrinks most."""
        transform, shape = node.transform, node.operands[0].shape

        def rank(axis: int) -> tuple[int, bool, float, int]:
            place = place_of(node, axis)
            meets = owner is not None and owner.lines.axis == axis
            # Kernels at the ends have the most arrays, which contiguous lines move fastest.
            return place, not meets, node.shape[axis] / shape[axis], axis if owner else -axis

        return sorted(transform.axes, key=rank)

    def _add(self, node: Node) -> Node:
        round = max((self.rounds[x] for x in node.operands), default=0)
        latest = [self._holder(x) for x in node.operands if self.rounds[x] == round]
        if isinstance(node, AxisTransform):
            group = self._group_for(node, latest[0], round)
            group.transforms += 1
            self._give(node, group)
        elif isinstance(node, OverlapAdded) and latest[0] and latest[0].lines.axis == node.ndim - 1:
            self._give(node, latest[0])
        elif (self.is_fusable(node) or self._may_stack(node)) and (
            merged := self._merged(node, latest)
        ):
            self._give(node, merged)
        else:
            self.rounds[node] = round
            if self.is_fusable(node):
                sources = (y for x in node.operands for y in self._sources_of(x))
                self._sources[node] = list(dict.fromkeys(sources))[:_MAX_SOURCES]
        return node

    def _limit(self, lines: Lines) -> int:
        return self._limits.get(lines, _MAX_TRANSFORMS)

    def _holder(self, node: Node) -> Group | None:
        """The group that can go on from it. A stack or a sum of frames is whole only in memory."""
        return None if isinstance(node, Stacked | OverlapAdded) else self.owners.get(node)

    def _may_stack(self, node: Node) -> bool:
        rounds = {self.rounds[x] for x in node.operands}
        return isinstance(node, Stacked) and node.axis < node.ndim - 1 and len(rounds) == 1

    def _sources_of(self, x: Node) -> Sequence[Node]:
        return self._sources.get(x, [x] if x.operands or type(x) in (Node, Residual) else [])

    def _give(self, node: Node, group: Group) -> None:
        self.owners[node], self.rounds[node] = group, group.round
        group.nodes.append(node)

    def _group_for(self, node: AxisTransform, owner: Group | None, round: int) -> Group:
        (axis,) = node.transform.axes
        lines = Lines(axis, changed_at(node.shape, axis, 1), np.finfo(node.dtype).dtype)
        if owner and owner.lines == lines and owner.transforms < self._limit(lines):
            return owner
        # Transforms of the same array go together, so that it is read once.
        keys = [(x, lines, round) for x in self._sources_of(node.operands[0])]
        siblings = (
            self.owners[self._readers[key].nodes[0]] for key in keys if key in self._readers
        )
        group = next(
            (g for g in siblings if g.transforms < self._limit(lines)), Group(lines, round + 1)
        )
        self._readers.update(dict.fromkeys(keys, group))
        return group

    def _merged(self, node: Node, owners: Sequence[Group | None]) -> Group | None:
        """The one group that can compute it, made by joining those that own its operands."""
        groups = [group for group in dict.fromkeys(owners) if group]
        if not all(owners) or len({group.lines for group in groups}) != 1:
            return None
        lines = groups[0].lines
        if isinstance(node, Selected):
            batch = changed_at(node.selections, lines.axis, runs.whole(1))
            return groups[0] if batch == all_of(lines.batch) else None
        is_fit = not isinstance(node, Elementwise) or fits(node, lines.precision)
        if not is_fit or sum(g.transforms for g in groups) > self._limit(lines):
            return None
        largest = max(groups, key=lambda group: len(group.nodes))
        for group in groups:
            if group is not largest:
                largest.transforms += group.transforms
                for member in group.nodes:
                    self._give(member, largest)
        return largest
