"""Records which group owns each node, and gives a new node to a group if one can compute it.

Each group has a level, and takes only what lower levels have made, so that no cycle can arise.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jaxops._compiler.codegen.elementwise import fits
from jaxops._compiler.ir.index_map import Movement, all_of, changed_at
from jaxops._compiler.ir.nodes import (
    Accumulate,
    AxisTransform,
    Concatenate,
    Elementwise,
    Input,
    Node,
    OverlapAdd,
    Stack,
    Unpack,
    is_placement,
    is_selection,
    movement_of,
)
from jaxops._compiler.schedule.groups import Domain, Group
from jaxops._compiler.schedule.legality import is_fusable

_MAX_TRANSFORMS = 24  # The most transforms in a kernel, since each may need a buffer in cache.
_MAX_INTERLEAVED = 4  # The most slices that a kernel stores side by side, along the last axis.
_MAX_SOURCES = 8  # The most arrays that are tracked for each node, which keeps the search linear.


@dataclasses.dataclass
class Limits:
    """What earlier attempts have shown about the kernels that fit the device."""

    transforms: dict[Domain, int] = dataclasses.field(default_factory=dict)  # The most in a group.
    left_out: set[tuple[Node, int]] = dataclasses.field(default_factory=set)  # Too large alone.
    without_accumulation: set[Domain] = dataclasses.field(default_factory=set)
    without_reduction: set[Domain] = dataclasses.field(default_factory=set)


class Ownership:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.owners: dict[Node, Group] = {}
        self.levels: dict[Node, int] = {}  # The level after which each node is available.
        self.accumulated: set[Node] = set()  # Accumulations, and what their groups go on to.
        # The arrays that a node without an owner is computed from, and the groups that read each.
        self._sources: dict[Node, Sequence[Node]] = {}
        self._readers: dict[tuple[Node, Domain, int], Group] = {}
        self._awaited: set[Group] = set()  # The groups whose nodes something outside them reads.

    def known(self, node: Node, source: tuple[Node, int] | None = None) -> Node:
        """Adds a node that a constructor has returned, with its operands, unless it is known."""
        if node not in self.levels:
            for x in node.operands:
                self.known(x, source)
            self.add(node, source)
        return node

    def delay(self, x: Node, user: Node) -> None:
        """Delays the group of `x` until the user's other operands are there, if nothing awaits it.

        The group can then compute the user, and need not store `x`.
        """
        level = max(self.levels[y] for y in user.operands)
        latest = {self.holder(y) for y in user.operands if self.levels[y] == level}
        if not (group := self.holder(x)) or group in self._awaited or latest == {group}:
            return
        group.level = level + any(not y or y.domain != group.domain for y in latest)
        self.levels.update(dict.fromkeys(group.nodes, group.level))

    def add(self, node: Node, source: tuple[Node, int] | None = None) -> Node:
        """Gives the node to a group if one can compute it. `source` is a transform's origin."""
        level = max((self.levels[x] for x in node.operands), default=0)
        latest = [self.holder(x) for x in node.operands if self.levels[x] == level]
        if isinstance(node, AxisTransform | Unpack) and source:
            group = self._group_for(node, latest[0])
            group.transforms += [source] * isinstance(node, AxisTransform)
            self.give(node, group)
        elif isinstance(node, OverlapAdd) and latest[0] and _may_overlap(latest[0], node):
            self.give(node, latest[0])
        elif (is_fusable(node) or self._may_stack(node)) and (merged := self._merged(node, latest)):
            self.give(node, merged)
        else:
            self.levels[node] = level
            self._awaited.update(filter(None, map(self.owners.get, node.operands)))
            if is_fusable(node):
                sources = (y for x in node.operands for y in self._sources_of(x))
                self._sources[node] = list(dict.fromkeys(sources))[:_MAX_SOURCES]
        return node

    def _room(self, domain: Domain, *groups: Group) -> int:
        """Returns how many more transforms one kernel could take than these groups have."""
        most = self.limits.transforms.get(domain, _MAX_TRANSFORMS)
        return most - sum(len(group.transforms) for group in groups)

    def holder(self, node: Node) -> Group | None:
        """Returns the group that can go on from the node.

        No group can go on from a stack, a transpose or a sum of frames, which are whole only in
        memory.
        """
        return None if is_placement(node) or isinstance(node, OverlapAdd) else self.owners.get(node)

    def _may_stack(self, node: Node) -> bool:
        levels = {self.levels[x] for x in node.operands}
        is_short = len(node.operands) <= _MAX_INTERLEAVED
        is_possible = isinstance(node, Stack) and (node.axis < node.ndim - 1 or is_short)
        return is_possible and len(levels) == 1

    def _sources_of(self, x: Node) -> Sequence[Node]:
        x = under_reshape(x)
        return self._sources.get(x, [x] if x.operands or isinstance(x, Input) else [])

    def give(self, node: Node, group: Group) -> None:
        self.owners[node], self.levels[node] = group, group.level
        group.nodes.append(node)
        self._awaited.update({self.owners.get(x, group) for x in node.operands} - {group})
        is_late = (x in self.accumulated and self.owners[x] is group for x in node.operands)
        self.accumulated.update([node] * (isinstance(node, Accumulate) or any(is_late)))

    def _group_for(self, node: AxisTransform | Unpack, owner: Group | None) -> Group:
        axis = node.axis if isinstance(node, Unpack) else node.transform.axes[0]
        domain = Domain(axis, changed_at(node.shape, axis, 1), np.finfo(node.dtype).dtype)
        # The owner's batch is the operand's, or the one that it was accumulated from.
        is_alike = owner and (owner.domain.axis, owner.domain.precision) == (axis, domain.precision)
        # The buffer that unpacks a transform's result belongs to that transform.
        is_free = isinstance(node, Unpack) and node.operands[0].dtype.kind == "c"
        if owner and is_alike and (is_free or self._room(owner.domain, owner) > 0):
            return owner
        return self.group_beside(node.operands[0], domain)

    def group_beside(self, x: Node, domain: Domain) -> Group:
        """Returns a group that reads the arrays behind `x` anyway, or else a new one."""
        level = self.levels[x]
        keys = [(source, domain, level) for source in self._sources_of(x)]
        siblings = (
            self.owners[self._readers[key].nodes[0]] for key in keys if key in self._readers
        )
        fitting = (g for g in siblings if g.level == level + 1 and self._room(domain, g) > 0)
        group = next(fitting, Group(domain, level + 1))
        self._readers.update(dict.fromkeys(keys, group))
        return group

    def _merged(self, node: Node, owners: Sequence[Group | None]) -> Group | None:
        """Joins the groups that own the node's operands, if one kernel can then compute it."""
        groups = [group for group in dict.fromkeys(owners) if group]
        if not all(owners) or len({group.domain for group in groups}) != 1:
            return None
        domain = groups[0].domain
        if is_selection(node):
            whole = all_of(node.operands[0].shape)
            is_along = changed_at(node.index.lines, domain.axis) == changed_at(whole, domain.axis)
            return groups[0] if is_along else None
        serials = {group.serial for group in groups} - {None}
        if len(serials) > 1 or (isinstance(node, Concatenate) and node.axis != domain.axis):
            return None
        if len(groups) > 1 and sum(map(has_overlap, groups)) + len(serials) > 1:
            return None
        is_fit = not isinstance(node, Elementwise) or fits(node, domain.precision)
        if not is_fit or self._room(domain, *groups) < 0:
            return None
        largest = max(groups, key=lambda group: len(group.nodes))
        largest.serial = next(iter(serials), None)
        for group in groups:
            if group is not largest:
                largest.transforms += group.transforms
                self._awaited.update([largest] * (group in self._awaited))
                for member in group.nodes:
                    self.give(member, largest)
        return largest


def has_overlap(group: Group) -> bool:
    return any(isinstance(node, OverlapAdd) for node in group.nodes)


def _may_overlap(group: Group, node: OverlapAdd) -> bool:
    """Whether the group's lines are the frames."""
    (frames,), axis = node.operands, node.point_axis
    domain = Domain(axis, changed_at(frames.shape, axis, 1), frames.dtype)
    orders = {x.frame_axis for x in (node, *group.nodes) if isinstance(x, OverlapAdd)}
    return group.domain == domain and group.serial is None and len(orders) == 1


def under_reshape(x: Node) -> Node:
    """Looks through the adding or dropping of axes of size 1."""
    return x.operands[0] if movement_of(x) == Movement.RESHAPE else x
