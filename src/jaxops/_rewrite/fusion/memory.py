"""How the kernels' arrays lie in memory, and which results take the memory of an operand."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from jaxops._rewrite.fusion.device import Device
from jaxops._rewrite.fusion.kernel import Kernel, Transform
from jaxops._rewrite.fusion.nodes import Fourier, Node, OverlapAdded, Shape, Stacked, long_axes
from jaxops._rewrite.fusion.plan import Plan

_CACHE_LINE = 64
_MIN_PADDED_ROW_BYTES = 1024  # A shorter row would grow too much.


class Layout(NamedTuple):
    shape: Shape  # Of the array that XLA is asked for.
    strides: Shape  # For each axis of the node, in elements.


def _strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _readers(plan: Plan) -> dict[Node, list[Kernel | Node | None]]:
    """None stands for whatever follows the cluster."""
    readers: dict[Node, list[Kernel | Node | None]] = defaultdict(list)
    for task in plan.tasks:
        for x in task.operands:
            readers[x].append(task)
    for x in plan.results:
        readers[x].append(None)
    return readers


def layouts_of(plan: Plan) -> dict[Node, Layout]:
    """An array that only kernels touch is free to lie as suits them."""
    readers = _readers(plan)
    layouts: dict[Node, Layout] = {}
    for kernel in plan.kernels:
        for x in (*kernel.operands, *kernel.results):
            layouts.setdefault(x, Layout(x.shape, _strides(x.shape)))
        for x in kernel.results:
            lines = [k.group.lines for k in (kernel, *readers[x]) if isinstance(k, Kernel)]
            if len(lines) > len(readers[x]) and all(len(y.batch) == x.ndim for y in lines):
                layouts[x] = _between_kernels(x, {y.axis for y in lines}, plan.device)
    return layouts


def _between_kernels(node: Node, line_axes: Collection[int], device: Device) -> Layout:
    """`line_axes` are those of the kernels that write and read it."""
    order, end = list(range(node.ndim)), max(line_axes) + 1
    # A few channels after the transformed axes would keep vectors from being whole.
    if math.prod(node.shape[end:]) * node.dtype.itemsize < _CACHE_LINE:
        order = order[end:] + order[:end]
    shape = [node.shape[axis] for axis in order]
    # Whole cache lines keep columns aligned, and an odd number keeps them out of each other's cache
    # sets. A GPU hashes its addresses, and gains more from a size that lets XLA reuse the memory.
    row = shape[-1] * node.dtype.itemsize
    if row >= _MIN_PADDED_ROW_BYTES and set(line_axes) != {order[-1]}:
        shape[-1] = (
            (-(-row // _CACHE_LINE) | (not device.is_gpu)) * _CACHE_LINE // node.dtype.itemsize
        )
    strides = dict(zip(order, _strides(tuple(shape)), strict=True))
    return Layout(tuple(shape), tuple(strides[axis] for axis in range(len(order))))


def aliases_of(
    plan: Plan, layouts: Mapping[Node, Layout], carries: set[Node]
) -> dict[Kernel, dict[int, int]]:
    """For each kernel, maps operands to the results that overwrite them.

    XLA would first copy an operand that is needed later, or that belongs to the program's caller.
    """
    readers = _readers(plan)
    aliases: dict[Kernel, dict[int, int]] = {kernel: {} for kernel in plan.kernels}
    for kernel, pairs in aliases.items():
        for i, x in enumerate(kernel.operands):
            are_done = all(
                reader is kernel or _precedes(reader, kernel, plan) for reader in readers[x]
            )
            if not are_done or not (
                x in carries or x in plan.grouping.owners or isinstance(x, Fourier)
            ):
                continue
            for j, y in enumerate(kernel.results):
                is_alike = _form(x, layouts[x]) == _form(y, layouts[y])
                if (
                    is_alike
                    and not isinstance(y, Stacked | OverlapAdded)
                    and j not in pairs.values()
                    and _may_overwrite(kernel, x, y)
                ):
                    pairs[i] = j
                    break
    return aliases


def _form(node: Node, layout: Layout) -> tuple:
    axes = [(node.shape[axis], layout.strides[axis]) for axis in long_axes(node.shape)]
    return node.dtype, math.prod(layout.shape), axes


def _precedes(reader: Kernel | Node | None, kernel: Kernel, plan: Plan) -> bool:
    """XLA may put off any other reader, by fusing it into a later one."""
    if isinstance(reader, Fourier):
        return plan.grouping.rounds[reader] < kernel.group.round
    return isinstance(reader, Kernel) and reader.group.round < kernel.group.round


def _may_overwrite(kernel: Kernel, x: Node, y: Node) -> bool:
    """Whether each line loads only its own points of `x`, and each before it stores that of `y`."""
    stores = [(phase, access) for phase, access in kernel.array_moves() if access.array is y]
    first_phase, first = stores[0]
    for phase, access in kernel.array_moves():
        if access.array is not x:
            continue
        axes = zip(long_axes(x.shape), long_axes(y.shape), strict=True)
        differ = {j for i, j in axes if access.rows[i] != first.rows[j]}
        is_parted = any(
            isinstance(between, Transform) for between in kernel.phases[phase:first_phase]
        )
        if phase != first_phase and not is_parted:
            return False
        may_differ = {kernel.group.lines.axis} if is_parted else set()
        if not differ <= may_differ:
            return False
    return True
