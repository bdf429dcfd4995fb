"""Brings reductions, and the steps on their totals, into the kernels of nearby transforms."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jaxops._compiler.codegen.elementwise import fits
from jaxops._compiler.ir.building import REPEATING, reduced, reshaped, selected_along
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.index_map import Movement, changed_at, long_axes
from jaxops._compiler.ir.nodes import (
    Accumulate,
    Elementwise,
    LineReduce,
    Node,
    Reduce,
    Stored,
    movement_of,
)
from jaxops._compiler.ir.rewriting import with_operands
from jaxops._compiler.ir.runs import Run
from jaxops._compiler.schedule import costs
from jaxops._compiler.schedule.groups import Domain, Group
from jaxops._compiler.schedule.legality import last_steps
from jaxops._compiler.schedule.ownership import Ownership, has_overlap, under_reshape
from jaxops._compiler.schedule.splitting import order_of_axes


def add_reduction(node: Reduce, origin: Node, given: Graph, ownership: Ownership) -> Node:
    """Reduces along one axis in a kernel, if one can, and leaves the rest to XLA.

    `origin` is the reduction's node in the `given` graph.
    """
    (x,), axes, limits = node.operands, node.axes, ownership.limits
    if (whole := under_reshape(x)) is not x and ownership.holder(whole):
        places = dict(zip(long_axes(x.shape), long_axes(whole.shape), strict=True))
        x, axes = whole, tuple(places[axis] for axis in axes)
    group, precision = ownership.holder(x), np.finfo(x.dtype).dtype
    if not group and (axis := _axis_of_sibling(origin, axes, given)) is not None:
        domain = Domain(axis, changed_at(x.shape, axis, 1), precision)
        group = None if domain in limits.without_reduction else ownership.group_beside(x, domain)
    if not group or precision != group.domain.precision or group.domain in limits.without_reduction:
        return ownership.add(node)
    part: Node
    if group.domain.axis in axes:
        shape = changed_at(x.shape, group.domain.axis, 1)
        part = LineReduce(shape, x.dtype, (x,), node.combiner, eqn=node.eqn)
    elif serial := _serial_axis(x, axes, group, given, ownership):
        axis, span = group.serial = serial
        shape = changed_at(x.shape, axis, x.shape[axis] // span)
        part = Accumulate(shape, x.dtype, (x,), node.combiner, axis, span, eqn=node.eqn)
    else:
        return ownership.add(node)
    ownership.give(part, group)
    return ownership.known(reshaped(reduced(part, node.combiner, axes, eqn=node.eqn), node.shape))


def add_stored(node: Stored, origin: Node, given: Graph, ownership: Ownership) -> Node:
    """Keeps the value in a buffer of the kernel that makes it, if that will reduce its lines."""
    group, users = ownership.holder(node.operands[0]), given.users[origin]
    near = (*users, *(y for x in users if isinstance(x, Elementwise) for y in given.users[x]))
    axes = {axis for x in near if isinstance(x, Reduce) for axis in x.axes}
    if (
        group
        and group.domain.axis in axes
        and group.domain not in ownership.limits.without_reduction
    ):
        ownership.give(node, group)
        return node
    return ownership.add(node)


def _serial_axis(
    x: Node, axes: Sequence[int], group: Group, given: Graph, ownership: Ownership
) -> tuple[int, int] | None:
    """Returns the axis and the span with which the group should accumulate `x`, if it should."""
    is_refused = group.domain in ownership.limits.without_accumulation or has_overlap(group)
    if is_refused or x in ownership.accumulated:
        return None
    if group.serial:
        return group.serial if group.serial[0] in axes else None
    longest = max(group.nodes, key=lambda node: node.size)
    span, axis = max((costs.span_of(longest, i, group.domain.axis, given.target), i) for i in axes)
    return (axis, span) if span > 1 else None


def _axis_of_sibling(node: Node, axes: Sequence[int], given: Graph) -> int | None:
    """Returns a reduced axis along which a transform starts from the reduction's own arrays.

    Its kernel then reads them for both, as for `fft(x - x.mean(-1, keepdims=True))`.
    """
    if len(axes) > 1 and node in given.upstream:
        return None
    (x,) = node.operands
    arrays = set(last_steps(x))
    for transform in given.transforms:
        (y,) = transform.operands
        is_alike = y.shape == x.shape and np.finfo(y.dtype).dtype == np.finfo(x.dtype).dtype
        is_sibling = is_alike and not arrays.isdisjoint(last_steps(y))
        if is_sibling and (axis := order_of_axes(transform, given.target)[0]) in axes:
            return axis
    return None


def add_step_on_totals(node: Node, leads_to_transform: bool, ownership: Ownership) -> Node | None:
    """Adds an elementwise step in the form that a group can take, whose nodes all have one rank.

    A total may have lost its axis of size 1, or be repeated along the line again. Returns None if
    the step has no such operand.
    """
    level = max(ownership.levels[x] for x in node.operands)
    latest = [x for x in dict.fromkeys(node.operands) if ownership.levels[x] == level]
    totals = {x: x.operands[0] for x in latest if movement_of(x) in REPEATING}
    shapes = {total.shape for total in totals.values()}
    if len(shapes) != 1 or not all(map(ownership.holder, totals.values())):
        return None
    (shape,), has_only_totals = shapes, len(totals) == len(latest)
    if has_only_totals and all(movement_of(x) == Movement.RESHAPE for x in totals):
        operands = tuple(reshaped(x, shape) for x in node.operands)
        step = ownership.known(dataclasses.replace(node, shape=shape, operands=operands))
        return ownership.known(reshaped(step, node.shape))

    group, *others = {ownership.holder(totals.get(x, x)) for x in latest}
    if others or not group or not isinstance(node, Elementwise):
        return None
    axis = group.domain.axis
    if node.ndim <= axis or shape != changed_at(node.shape, axis, 1):
        return None
    is_along_line = all(x.index.sources[i] == i for x in totals for i in long_axes(shape))
    # A step on nothing but totals would be stored whole, unless a first transform takes it on.
    is_wanted = not has_only_totals or (leads_to_transform and not group.transforms)
    if not (is_along_line and is_wanted and fits(node, group.domain.precision)):
        return None
    line = (Run(node.shape[axis], 0, 0),)
    repeated = {x: selected_along(total, axis, line) for x, total in totals.items()}
    return ownership.known(with_operands(node, [repeated.get(x, x) for x in node.operands]))
