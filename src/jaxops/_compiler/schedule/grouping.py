"""Splits each transform by axis, and gathers the parts and their neighbours into groups.

A group becomes one kernel, and owns the nodes that it computes from its transforms' results. Each
group has a level, and takes only what lower levels have made, so that no cycle can arise.
"""

import dataclasses
import functools
import itertools
import math
import os
from collections.abc import Sequence

import numpy as np

from jaxops._compiler import debugging
from jaxops._compiler.codegen.elementwise import fits
from jaxops._compiler.ir.building import REPEATING, reduced, reindexed, reshaped, selected_along
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.index_map import Movement, all_of, changed_at, long_axes
from jaxops._compiler.ir.nodes import (
    Accumulate,
    AxisTransform,
    Concatenate,
    Elementwise,
    Fourier,
    Input,
    LineReduce,
    Node,
    OverlapAdd,
    Reduce,
    Stack,
    is_placement,
    is_selection,
    movement_of,
)
from jaxops._compiler.ir.rewriting import rebuild, with_operands
from jaxops._compiler.ir.runs import Run
from jaxops._compiler.ir.transforms import (
    along,
    as_call,
    in_steps,
    rank_of_axis,
    reads_plainly,
    with_axes_renumbered,
    with_operand_cropped,
    writes_plainly,
)
from jaxops._compiler.schedule import costs
from jaxops._compiler.schedule.groups import Domain, Group
from jaxops._compiler.schedule.legality import is_fusable, is_view, last_steps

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


class Grouping:
    """Its `graph` has `AxisTransform` and `NativeCall` nodes in place of every `Fourier` node.

    A reduction that a kernel runs becomes a `LineReduce` or an `Accumulate`.
    """

    def __init__(self, graph: Graph, limits: Limits) -> None:
        self._given, self._limits = graph, limits
        self.owners: dict[Node, Group] = {}
        self.levels: dict[Node, int] = {}  # The level after which each node is available.
        # The arrays that a node without an owner is computed from, and the groups that read each.
        self._sources: dict[Node, Sequence[Node]] = {}
        self._readers: dict[tuple[Node, Domain, int], Group] = {}
        self._awaited: set[Group] = set()  # The groups whose nodes something outside them reads.
        self._accumulated: set[Node] = set()  # Accumulations, and what their groups go on to.
        self.graph = rebuild(graph, self._visit)

    def _visit(self, old: Node, operands: Sequence[Node]) -> Node:
        node = with_operands(old, operands)
        if isinstance(node, Fourier):
            return self._split(node, old)
        if isinstance(node, Reduce) and debugging.is_enabled("fuse_reductions"):
            return self._reduce(node, old)
        if isinstance(node, Elementwise) and is_fusable(node):
            self._put_off(node, old)
            return self._after_totals(node, old in self._given.upstream) or self._add(node)
        if movement_of(node) in REPEATING and movement_of(operands[0]) in REPEATING:
            return self._known(reindexed(operands[0], node.index))
        # A kernel stores its result through a transpose that is the result's only use.
        if _is_free_transpose(node):
            users, (x,) = self._given.users, old.operands
            is_last = not any(map(_may_meet, users[old])) and x not in self._given.results
            if (group := self._holder(operands[0])) and is_last and users[x] == [old]:
                self._give(node, group)
                return node
        return self._add(node)

    def _put_off(self, node: Node, old: Node) -> None:
        """Delays each group that has an operand until the others are there, if nothing waits for it.

        The group can then compute the node, and need not store that operand.
        """
        level = max(self.levels[x] for x in node.operands)
        latest = {self._holder(x) for x in node.operands if self.levels[x] == level}
        for x, origin in zip(node.operands, old.operands, strict=True):
            group, users = self._holder(x), self._given.users[origin]
            if not group or group in self._awaited or origin in self._given.results:
                continue
            is_alike = all(y and y.domain == group.domain for y in latest)
            if (
                latest != {group}
                and all(isinstance(y, Elementwise) for y in users)
                and len(users) <= 2
            ):
                group.level = level + (not is_alike)
                self.levels.update(dict.fromkeys(group.nodes, group.level))
                if not is_alike:
                    return

    def _known(self, node: Node) -> Node:
        """Adds a node that a constructor has returned, unless it is an old one."""
        if node not in self.levels:
            self._add(with_operands(node, [self._known(x) for x in node.operands]))
        return node

    def _reduce(self, node: Reduce, origin: Node) -> Node:
        """Reduces along one axis in the kernel that has the operand. XLA does the rest."""
        (x,), combiner, axes = node.operands, node.combiner, node.axes
        if (whole := _under_reshape(x)) is not x and self._holder(whole):
            places = dict(zip(long_axes(x.shape), long_axes(whole.shape), strict=True))
            x, axes = whole, tuple(places[axis] for axis in axes)
        group, target = self._holder(x), self._given.target
        precision = np.finfo(x.dtype).dtype
        if not group and (axis := self._axis_of_sibling(origin)) is not None:
            domain = Domain(axis, changed_at(x.shape, axis, 1), precision)
            is_allowed = domain not in self._limits.without_reduction
            group = self._group_beside(x, domain) if is_allowed else None
        is_fit = group and precision == group.domain.precision
        if not group or not is_fit or group.domain in self._limits.without_reduction:
            return self._add(node)
        part: Node
        if (line_axis := group.domain.axis) in axes:
            part = LineReduce(
                changed_at(x.shape, line_axis, 1), x.dtype, (x,), combiner, eqn=node.eqn
            )
        else:
            line = Node(
                changed_at(x.shape, line_axis, group.nodes[0].shape[line_axis]), x.dtype, ()
            )
            free = (axis for axis in axes if group.serial_axis in (None, axis))
            spans = ((costs.span_of(line, axis, line_axis, target), axis) for axis in free)
            span, axis = max(spans, default=(1, 0))
            is_refused = group.domain in self._limits.without_accumulation or _is_stft(group)
            if span == 1 or is_refused or x in self._accumulated:
                return self._add(node)
            shape, group.serial_axis = changed_at(x.shape, axis, x.shape[axis] // span), axis
            part = Accumulate(shape, x.dtype, (x,), combiner, axis, span, eqn=node.eqn)
        self._give(part, group)
        return self._known(reshaped(reduced(part, combiner, axes, eqn=node.eqn), node.shape))

    def _axis_of_sibling(self, node: Node) -> int | None:
        """Returns a reduced axis along which a transform starts from the reduction's own arrays.

        Its kernel then reads them for both, as for `fft(x - x.mean(-1, keepdims=True))`.
        """
        assert isinstance(node, Reduce)
        (x,), is_needed_first = node.operands, node in self._given.upstream
        leaves = set(last_steps(x))
        for transform in (
            self._given.transforms if len(node.axes) == 1 or not is_needed_first else ()
        ):
            axis, (y,) = self._order_of_axes(transform, None)[0], transform.operands
            is_alike = axis in node.axes and y.shape == x.shape
            if (
                is_alike
                and np.finfo(y.dtype).dtype == np.finfo(x.dtype).dtype
                and leaves.intersection(last_steps(y))
            ):
                return axis
        return None

    def _after_totals(self, node: Elementwise, leads_to_transform: bool) -> Node | None:
        """Brings a step on a reduction's total into the group, whose nodes all have one rank.

        The total may have lost its axis of size 1, or be repeated along the line again.
        """
        level = max(self.levels[x] for x in node.operands)
        latest = [x for x in dict.fromkeys(node.operands) if self.levels[x] == level]
        sources = {x: x.operands[0] for x in latest if movement_of(x) in REPEATING}
        if not sources or not all(map(self._holder, sources.values())):
            return None
        shapes = {source.shape for source in sources.values()}
        if len(sources) == len(latest) and all(movement_of(x) == Movement.RESHAPE for x in sources):
            if len(shapes) > 1:
                return None
            (shape,) = shapes
            operands = tuple(self._known(reshaped(x, shape)) for x in node.operands)
            step = self._add(dataclasses.replace(node, shape=shape, operands=operands))
            return self._known(reshaped(step, node.shape))
        groups = {self._holder(sources.get(x, x)) for x in latest}
        if len(groups) > 1 or not (group := groups.pop()) or not fits(node, group.domain.precision):
            return None
        # A step on nothing but totals would be stored whole, unless a transform takes it on.
        if len(sources) == len(latest) and (group.transforms or not leads_to_transform):
            return None
        axis = group.domain.axis
        if node.ndim <= axis or shapes != {changed_at(node.shape, axis, 1)}:
            return None
        if any(x.index.sources[i] != i for x in sources for i in long_axes(*shapes)):
            return None
        line = (Run(node.shape[axis], 0, 0),)
        repeated = {
            x: self._known(selected_along(total, axis, line)) for x, total in sources.items()
        }
        return self._add(with_operands(node, [repeated.get(x, x) for x in node.operands]))

    def _split(self, node: Fourier, origin: Node) -> Node:
        """Adds a transform, axis by axis where it goes into kernels."""
        axes = self._order_of_axes(node, self._meeting_axis(node.operands[0]))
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
                    x = self._in_steps(fourier, source)
        return x

    def _meeting_axis(self, x: Node) -> int | None:
        """Returns the axis of `x` along which the kernel that has it runs, if one has it."""
        if (group := self._holder(whole := _under_reshape(x))) is None:
            return None
        places = dict(zip(long_axes(whole.shape), long_axes(x.shape), strict=True))
        return places.get(group.domain.axis, -1)

    def _in_steps(self, node: Fourier, source: tuple[Node, int]) -> Node:
        """Adds a transform along one axis, at the rank of a kernel that it can join."""
        (x,), (axis,), shape = node.operands, node.transform.axes, node.shape
        if (whole := _under_reshape(x)) is not x and self._meeting_axis(x) == axis:
            own = self.owners[whole].domain.axis
            wide = changed_at(whole.shape, own, shape[axis])
            node = with_axes_renumbered(node, {axis: own}, shape=wide, operands=(whole,))
        return self._known(
            reshaped(in_steps(node, functools.partial(self._add, source=source)), shape)
        )

    def _plain_axes(self, node: Fourier, origin: Node, axes: list[int]) -> set[int]:
        """Returns the axes with nothing to fuse, which a plain call can finish while in cache."""
        (x,), users = origin.operands, self._given.users[origin]
        if self._fits_as_planes(node):
            return set()
        is_strided = is_view(x) and movement_of(x) in (Movement.TRANSPOSE, Movement.STRIDED)
        meets_before = _may_meet(_under_reshape(x)) or is_strided
        users = [
            *users,
            *(z for y in users if _under_reshape(y) is not y for z in self._given.users[y]),
        ]
        meets_after = any(
            _may_meet(y) or isinstance(y, Stack) or _is_free_transpose(y) for y in users
        )
        inner = axes[meets_before : len(axes) - meets_after]
        plain = {i for i in inner if reads_plainly(node, i) and writes_plainly(node, i)}
        # Beside a kernel, one axis gains more from the layout of their array than from being plain.
        # So do several on a GPU, whose plain kernels are tuned for powers of two.
        are_powers = all(n.bit_count() == 1 for n in node.transform.lengths)
        is_tuned = are_powers or not self._given.target.is_gpu
        return set() if len(plain) < len(axes) and (len(plain) == 1 or not is_tuned) else plain

    def _fits_as_planes(self, node: Fourier) -> bool:
        """Whether a GPU's kernel would take two of the transform's axes in one pass."""
        axes, target = sorted(node.transform.axes)[-2:], self._given.target
        planes = math.prod(node.shape[: axes[0]])
        plane_bytes = max(x.bytes for x in (node, *node.operands)) // planes
        is_chained = target.is_gpu and len(axes) == 2 and debugging.is_enabled("chain_kernels")
        return is_chained and costs.chunks_gain(planes, plane_bytes, target)

    def _order_of_axes(self, node: Fourier, meeting_axis: int | None) -> list[int]:
        """Starts where the transform before it has ended, or else where the data shrinks most."""
        shape = with_operand_cropped(node).operands[0].shape

        # A GPU gives a short row so few threads that its loads would not be coalesced.
        is_short = shape[-1] * node.dtype.itemsize <= int(os.getenv("SHORT", 256))
        has_short_rows = is_short and self._fits_as_planes(node)

        def rank(axis: int) -> tuple[int, bool, float, int]:
            growth = node.shape[axis] / shape[axis]
            # Kernels at the ends have the most arrays, which contiguous lines move fastest.
            is_descending = (meeting_axis is None) != has_short_rows
            place = -axis if is_descending else axis
            return rank_of_axis(node, axis), axis != meeting_axis, growth, place

        return sorted(node.transform.axes, key=rank)

    def _add(self, node: Node, source: tuple[Node, int] | None = None) -> Node:
        """Gives the node to a group if one can compute it. `source` is a transform's origin."""
        level = max((self.levels[x] for x in node.operands), default=0)
        latest = [self._holder(x) for x in node.operands if self.levels[x] == level]
        if isinstance(node, AxisTransform) and source:
            group = self._group_for(node, latest[0])
            group.transforms.append(source)
            self._give(node, group)
        elif isinstance(node, OverlapAdd) and latest[0] and _may_overlap(latest[0], node):
            self._give(node, latest[0])
        elif (is_fusable(node) or self._may_stack(node)) and (merged := self._merged(node, latest)):
            self._give(node, merged)
        else:
            self.levels[node] = level
            self._awaited.update(filter(None, map(self.owners.get, node.operands)))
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

        No group can go on from a stack, a transpose or a sum of frames, which are whole only in
        memory.
        """
        return None if is_placement(node) or isinstance(node, OverlapAdd) else self.owners.get(node)

    def _may_stack(self, node: Node) -> bool:
        levels = {self.levels[x] for x in node.operands}
        is_short = len(node.operands) <= _MAX_INTERLEAVED
        return (
            isinstance(node, Stack) and len(levels) == 1 and (node.axis < node.ndim - 1 or is_short)
        )

    def _sources_of(self, x: Node) -> Sequence[Node]:
        x = _under_reshape(x)
        return self._sources.get(x, [x] if x.operands or isinstance(x, Input) else [])

    def _give(self, node: Node, group: Group) -> None:
        self.owners[node], self.levels[node] = group, group.level
        group.nodes.append(node)
        self._awaited.update({self.owners.get(x, group) for x in node.operands} - {group})
        is_late = (x in self._accumulated and self.owners[x] is group for x in node.operands)
        self._accumulated.update([node] * (isinstance(node, Accumulate) or any(is_late)))

    def _group_for(self, node: AxisTransform, owner: Group | None) -> Group:
        (axis,) = node.transform.axes
        domain = Domain(axis, changed_at(node.shape, axis, 1), np.finfo(node.dtype).dtype)
        # The owner's batch is the operand's, or the one that it was accumulated from.
        is_alike = owner and (owner.domain.axis, owner.domain.precision) == (axis, domain.precision)
        if owner and is_alike and self._room(owner.domain, owner) > 0:
            return owner
        return self._group_beside(node.operands[0], domain)

    def _group_beside(self, x: Node, domain: Domain) -> Group:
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
        serial_axes = {group.serial_axis for group in groups} - {None}
        if len(serial_axes) > 1 or (isinstance(node, Concatenate) and node.axis != domain.axis):
            return None
        if serial_axes and len(groups) > 1 and any(map(_is_stft, groups)):
            return None
        is_fit = not isinstance(node, Elementwise) or fits(node, domain.precision)
        if not is_fit or self._room(domain, *groups) < 0:
            return None
        largest = max(groups, key=lambda group: len(group.nodes))
        largest.serial_axis = next(iter(serial_axes), None)
        for group in groups:
            if group is not largest:
                largest.transforms += group.transforms
                self._awaited.update([largest] * (group in self._awaited))
                for member in group.nodes:
                    self._give(member, largest)
        return largest


def _may_meet(node: Node) -> bool:
    """Whether a transform could share a kernel with this neighbour."""
    return is_fusable(node) or isinstance(node, Fourier | Reduce)


def _is_free_transpose(node: Node) -> bool:
    return movement_of(node) == Movement.TRANSPOSE and not node.unfused


def _is_stft(group: Group) -> bool:
    return any(isinstance(node, OverlapAdd) for node in group.nodes)


def _may_overlap(group: Group, node: OverlapAdd) -> bool:
    """Whether the group's lines are the frames, in their order."""
    (frames,) = node.operands
    is_framed = group.domain.batch == changed_at(frames.shape, node.ndim - 1, 1)
    return is_framed and group.domain.axis == node.ndim - 1 and group.serial_axis is None


def _under_reshape(x: Node) -> Node:
    return x.operands[0] if movement_of(x) == Movement.RESHAPE else x
