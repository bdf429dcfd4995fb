"""Splits each transform by axis, and gathers the parts and their neighbours into groups.

A group becomes one kernel, and owns the nodes that it computes from its transforms' results. Each
group has a level, and takes only what lower levels have made, so that no cycle can arise.
"""

import dataclasses
import functools
import itertools
from collections.abc import Sequence

import numpy as np

from jaxops._compiler.codegen.elementwise import fits
from jaxops._compiler.ir import runs
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.index_map import Movement, Shape, all_of, changed_at
from jaxops._compiler.ir.nodes import (
    AxisTransform,
    Elementwise,
    Fourier,
    Input,
    LineOperation,
    Node,
    OverlapAdd,
    Stack,
    is_selection,
    movement_of,
)
from jaxops._compiler.ir.rewriting import rebuild, with_operands
from jaxops._compiler.ir.transforms import (
    along,
    as_call,
    in_steps,
    rank_of_axis,
    reads_plainly,
    with_operand_cropped,
    writes_plainly,
)
from jaxops._compiler.schedule.legality import is_fusable, is_view

_MAX_TRANSFORMS = 24  # The most transforms in a kernel, since each may need a buffer in cache.
_MAX_SOURCES = 8  # The most arrays that are tracked for each node, which keeps the search linear.


@dataclasses.dataclass(frozen=True)
class Domain:
    """The lines that a kernel works on."""

    axis: int
    batch: Shape  # The shape of the kernel's arrays, with 1 at that axis.
    precision: np.dtype


@dataclasses.dataclass(eq=False)
class Group:
    domain: Domain
    level: int
    nodes: list[Node] = dataclasses.field(default_factory=list)
    # Each of its transforms, as a node of the graph that was grouped and one of that node's axes.
    transforms: list[tuple[Node, int]] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Limits:
    """What earlier attempts have shown about the kernels that fit the device."""

    transforms: dict[Domain, int] = dataclasses.field(default_factory=dict)  # The most in a group.
    left_out: set[tuple[Node, int]] = dataclasses.field(default_factory=set)  # Too large alone.


class Grouping:
    """Its `graph` has `AxisTransform` and `NativeCall` nodes in place of every `Fourier` node."""

    def __init__(self, graph: Graph, limits: Limits) -> None:
        self._given, self._limits = graph, limits
        self.owners: dict[Node, Group] = {}
        self.levels: dict[Node, int] = {}  # The level after which each node is available.
        # The arrays that a node without an owner is computed from, and the groups that read each.
        self._sources: dict[Node, Sequence[Node]] = {}
        self._readers: dict[tuple[Node, Domain, int], Group] = {}
        self.graph = rebuild(graph, self._visit)

    def _visit(self, old: Node, operands: Sequence[Node]) -> Node:
        node = with_operands(old, operands)
        return self._split(node, old) if isinstance(node, Fourier) else self._add(node)

    def _split(self, node: Fourier, origin: Node) -> Node:
        """Adds a transform, axis by axis where it goes into kernels."""
        axes = self._order_of_axes(node, self._holder(node.operands[0]))
        plain = self._plain_axes(node, origin, axes)
        if len(plain) < len(axes) > 1:
            node = with_operand_cropped(node, self._add)
        x = node.operands[0]
        for is_plain, some in itertools.groupby(axes, plain.__contains__):
            for part in [list(some)] if is_plain else ([axis] for axis in some):
                fourier, source = along(node, x, part, is_last=axes[-1] in part), (origin, part[0])
                if is_plain:
                    x = as_call(fourier, "", self._add)
                elif source in self._limits.left_out:
                    x = as_call(fourier, "its kernel would not fit on the chip", self._add)
                else:
                    x = in_steps(fourier, functools.partial(self._add, source=source))
        return x

    def _plain_axes(self, node: Fourier, origin: Node, axes: list[int]) -> set[int]:
        """Returns the axes with nothing to fuse, which a plain call can finish while in cache."""
        (x,), users = origin.operands, self._given.users[origin]
        is_strided = is_view(x) and movement_of(x) in (Movement.TRANSPOSE, Movement.STRIDED)
        meets_before = _may_meet(x) or is_strided
        meets_after = any(_may_meet(y) or isinstance(y, Stack) for y in users)
        inner = axes[meets_before : len(axes) - meets_after]
        plain = {i for i in inner if reads_plainly(node, i) and writes_plainly(node, i)}
        # Beside a kernel, one axis gains more from the layout of their array than from being plain.
        # So do several on a GPU, whose plain kernels are tuned for powers of two.
        are_powers = all(n.bit_count() == 1 for n in node.transform.lengths)
        is_tuned = are_powers or not self._given.target.is_gpu
        return set() if len(plain) < len(axes) and (len(plain) == 1 or not is_tuned) else plain

    def _order_of_axes(self, node: Fourier, owner: Group | None) -> list[int]:
        """Starts where the transform before it has ended, or else where the data shrinks most."""
        shape = with_operand_cropped(node).operands[0].shape

        def rank(axis: int) -> tuple[int, bool, float, int]:
            meets = owner is not None and owner.domain.axis == axis
            growth = node.shape[axis] / shape[axis]
            # Kernels at the ends have the most arrays, which contiguous lines move fastest.
            return rank_of_axis(node, axis), not meets, growth, axis if owner else -axis

        return sorted(node.transform.axes, key=rank)

    def _add(self, node: Node, source: tuple[Node, int] | None = None) -> Node:
        """Gives the node to a group if one can compute it. `source` is a transform's origin."""
        level = max((self.levels[x] for x in node.operands), default=0)
        latest = [self._holder(x) for x in node.operands if self.levels[x] == level]
        if isinstance(node, AxisTransform) and source:
            group = self._group_for(node, latest[0], level)
            group.transforms.append(source)
            self._give(node, group)
        elif isinstance(node, OverlapAdd) and latest[0] and latest[0].domain.axis == node.ndim - 1:
            self._give(node, latest[0])
        elif (is_fusable(node) or self._may_stack(node)) and (merged := self._merged(node, latest)):
            self._give(node, merged)
        else:
            self.levels[node] = level
            if is_fusable(node):
                sources = (y for x in node.operands for y in self._sources_of(x))
                self._sources[node] = list(dict.fromkeys(sources))[:_MAX_SOURCES]
        return node

    def _room(self, domain: Domain, *groups: Group) -> int:
        """Returns how many more transforms one kernel could take than these groups have."""
        most = self._limits.transforms.get(domain, _MAX_TRANSFORMS)
        return most - sum(len(group.transforms) for group in groups)

    def _holder(self, node: Node) -> Group | None:
        """Returns the group that can go on from the node.

        No group can go on from a stack or a sum of frames, which is whole only in memory.
        """
        return None if isinstance(node, Stack | OverlapAdd) else self.owners.get(node)

    def _may_stack(self, node: Node) -> bool:
        levels = {self.levels[x] for x in node.operands}
        return isinstance(node, Stack) and node.axis < node.ndim - 1 and len(levels) == 1

    def _sources_of(self, x: Node) -> Sequence[Node]:
        return self._sources.get(x, [x] if x.operands or isinstance(x, Input) else [])

    def _give(self, node: Node, group: Group) -> None:
        self.owners[node], self.levels[node] = group, group.level
        group.nodes.append(node)

    def _group_for(self, node: AxisTransform, owner: Group | None, level: int) -> Group:
        (axis,) = node.transform.axes
        domain = Domain(axis, changed_at(node.shape, axis, 1), np.finfo(node.dtype).dtype)
        if owner and owner.domain == domain and self._room(domain, owner) > 0:
            return owner
        # Transforms of the same array go together, so that it is read once.
        keys = [(x, domain, level) for x in self._sources_of(node.operands[0])]
        siblings = (
            self.owners[self._readers[key].nodes[0]] for key in keys if key in self._readers
        )
        group = next((g for g in siblings if self._room(domain, g) > 0), Group(domain, level + 1))
        self._readers.update(dict.fromkeys(keys, group))
        return group

    def _merged(self, node: Node, owners: Sequence[Group | None]) -> Group | None:
        """Joins the groups that own the node's operands, if one kernel can then compute it."""
        groups = [group for group in dict.fromkeys(owners) if group]
        if not all(owners) or len({group.domain for group in groups}) != 1:
            return None
        domain = groups[0].domain
        if is_selection(node):
            batch = changed_at(node.index.lines, domain.axis, runs.whole(1))
            return groups[0] if batch == all_of(domain.batch) else None
        is_fit = not isinstance(node, Elementwise) or fits(node, domain.precision)
        if not is_fit or self._room(domain, *groups) < 0:
            return None
        largest = max(groups, key=lambda group: len(group.nodes))
        for group in groups:
            if group is not largest:
                largest.transforms += group.transforms
                for member in group.nodes:
                    self._give(member, largest)
        return largest


def _may_meet(node: Node) -> bool:
    """Whether a transform could share a kernel with this neighbour."""
    return is_fusable(node) or isinstance(node, Fourier)


def depths_of(group: Group) -> dict[Node, int]:
    """Returns how many rounds of transforms and loops come before each node of the group."""
    depths: dict[Node, int] = {}
    shifted: set[Node] = set()  # The nodes that have a selection of their own depth beneath them.
    for node in group.nodes:
        depth = max(depths.get(x, 0) for x in node.operands)
        is_nested = any(x in shifted and depths[x] == depth for x in node.operands)
        # Selections of selections in one loop would compute the same point again and again.
        depth += isinstance(node, LineOperation) or (is_selection(node) and is_nested)
        if is_selection(node) or (isinstance(node, Elementwise) and is_nested):
            shifted.add(node)
        depths[node] = depth
    return depths
