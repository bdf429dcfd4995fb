"""Splits a transform by axis, in an order that lets its parts meet their neighbours in kernels."""

import itertools
import math

from jaxops._compiler import debugging
from jaxops._compiler.ir.building import reshaped
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.index_map import Movement, changed_at, long_axes
from jaxops._compiler.ir.nodes import (
    Fourier,
    Gather,
    Node,
    OverlapAdd,
    Pack,
    Reduce,
    Stack,
    Stored,
    movement_of,
)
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
from jaxops._compiler.schedule.legality import is_fusable, is_view
from jaxops._compiler.schedule.ownership import Ownership, under_reshape
from jaxops._compiler.target import Target

# A GPU gives a row of up to this size so few threads that its loads are not coalesced.
_MAX_SHORT_ROW_BYTES = 256


def add_transform(node: Fourier, origin: Node, given: Graph, ownership: Ownership) -> Node:
    """Adds the parts of a transform. `origin` is its node in the `given` graph."""
    axes = order_of_axes(node, given.target, _meeting_axis(node.operands[0], ownership))
    plain = _plain_axes(node, origin, axes, given)
    if len(plain) < len(axes) > 1:
        node = with_operand_cropped(node)
        ownership.known(node.operands[0])
    x, may_chain = node.operands[0], _fits_as_planes(node, given.target)
    for is_plain, some in itertools.groupby(axes, plain.__contains__):
        for part in [list(some)] if is_plain else ([axis] for axis in some):
            fourier, source = along(node, x, part, is_last=axes[-1] in part), (origin, part[0])
            if is_plain:
                x = ownership.known(as_call(fourier))
            elif source in ownership.limits.left_out:
                x = ownership.known(as_call(fourier, "its kernel would not fit on the chip"))
            else:
                x = _add_steps(fourier, source, may_chain, ownership)
    return x


def order_of_axes(node: Fourier, target: Target, meeting_axis: int | None = None) -> list[int]:
    """Starts where the transform before it has ended, or else where the data shrinks most."""
    shape = with_operand_cropped(node).operands[0].shape
    is_short = target.is_gpu and shape[-1] * node.dtype.itemsize <= _MAX_SHORT_ROW_BYTES
    # Kernels at the ends have the most arrays, which rows move fastest unless they are short.
    is_descending = (meeting_axis is None) != (is_short and _fits_as_planes(node, target))

    def rank(axis: int) -> tuple[int, bool, float, int]:
        growth, place = node.shape[axis] / shape[axis], -axis if is_descending else axis
        return rank_of_axis(node, axis), axis != meeting_axis, growth, place

    return sorted(node.transform.axes, key=rank)


def may_meet(node: Node) -> bool:
    """Whether a transform could share a kernel with this neighbour."""
    return is_fusable(node) or isinstance(node, Fourier | Reduce | Stored)


def is_free_transpose(node: Node) -> bool:
    return movement_of(node) == Movement.TRANSPOSE and not node.unfused


def _meeting_axis(x: Node, ownership: Ownership) -> int | None:
    """Returns the axis of `x` along which the kernel that has it runs, if one has it."""
    if (group := ownership.holder(whole := under_reshape(x))) is None:
        return None
    places = dict(zip(long_axes(whole.shape), long_axes(x.shape), strict=True))
    return places.get(group.domain.axis, -1)


def _add_steps(
    node: Fourier, source: tuple[Node, int], may_chain: bool, ownership: Ownership
) -> Node:
    """Adds a transform along one axis, at the rank of a kernel that it can join or chain with."""
    (x,), (axis,), shape = node.operands, node.transform.axes, node.shape
    whole, meeting_axis = under_reshape(x), _meeting_axis(x, ownership)
    is_near = meeting_axis == axis or (may_chain and meeting_axis is not None)
    if whole is not x and is_near and x.shape[axis] > 1:
        own = long_axes(whole.shape)[long_axes(x.shape).index(axis)]
        wide = changed_at(whole.shape, own, shape[axis])
        node = with_axes_renumbered(node, {axis: own}, shape=wide, operands=(whole,))
    return ownership.known(reshaped(in_steps(node), shape), source)


def _plain_axes(node: Fourier, origin: Node, axes: list[int], given: Graph) -> set[int]:
    """Returns the axes with nothing to fuse, which a plain call can finish while in cache."""
    is_slow = node.transform.is_slow_as_a_gpu_call
    if given.target.is_gpu and (is_slow or _fits_as_planes(node, given.target)):
        return set()
    (x,), users = origin.operands, list(given.users[origin])
    users += [z for y in users if movement_of(y) == Movement.RESHAPE for z in given.users[y]]
    is_strided = is_view(x) and movement_of(x) in (Movement.TRANSPOSE, Movement.STRIDED)
    meets_before = may_meet(under_reshape(x)) or is_strided or isinstance(x, Gather)
    meets_after = any(
        may_meet(y) or isinstance(y, Stack | Pack | OverlapAdd) or is_free_transpose(y)
        for y in users
    )
    inner = axes[meets_before : len(axes) - meets_after]
    plain = {i for i in inner if reads_plainly(node, i) and writes_plainly(node, i)}
    # Beside a kernel, one axis gains more from the layout of their array than from being plain.
    # So do several on a GPU, whose plain kernels are tuned for powers of two.
    are_powers = all(n.bit_count() == 1 for n in node.transform.lengths)
    is_tuned = are_powers or not given.target.is_gpu
    return set() if len(plain) < len(axes) and (len(plain) == 1 or not is_tuned) else plain


def _fits_as_planes(node: Fourier, target: Target) -> bool:
    """Whether a chain of kernels would take two of the transform's axes in one pass."""
    axes = sorted(node.transform.axes)[-2:]
    if not (len(axes) == 2 and debugging.is_enabled("chain_kernels")):
        return False
    planes = math.prod(node.shape[: axes[0]])
    return costs.chunks_gain(planes, max(node.bytes, node.operands[0].bytes) // planes, target)
