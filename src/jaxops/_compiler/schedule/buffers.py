"""How the kernels' arrays lie in memory, and which results overwrite an operand."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from jaxops._compiler import debugging
from jaxops._compiler.codegen.kernel import Access, Index, Kernel, Loop
from jaxops._compiler.ir.index_map import Shape, long_axes
from jaxops._compiler.ir.nodes import NativeCall, Node, OverlapAdd, Stack
from jaxops._compiler.schedule.plan import Plan

_CACHE_LINE = 64
_MIN_PADDED_ROW_BYTES = 1024  # A shorter row would grow too much.


class Layout(NamedTuple):
    shape: Shape  # The shape of the array that XLA is asked for.
    strides: Shape  # The stride of each of the node's axes, in elements.


def _strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _readers(plan: Plan) -> dict[Node, list[Kernel | Node | None]]:
    """Returns the tasks that read each array. None stands for whatever follows the cluster."""
    readers: dict[Node, list[Kernel | Node | None]] = defaultdict(list)
    for task in plan.tasks:
        for x in task.operands:
            readers[x].append(task)
    for x in plan.graph.results:
        readers[x].append(None)
    return readers


def layouts_of(plan: Plan) -> dict[Node, Layout]:
    """Lays out each array of a kernel. One that only kernels touch may lie as suits them."""
    readers = _readers(plan)
    layouts: dict[Node, Layout] = {}
    for kernel in plan.kernels:
        for x in (*kernel.operands, *kernel.results):
            layouts.setdefault(x, Layout(x.shape, _strides(x.shape)))
        for x in kernel.results if debugging.is_enabled("choose_layouts") else ():
            domains = [k.group.domain for k in (kernel, *readers[x]) if isinstance(k, Kernel)]
            if len(domains) > len(readers[x]) and all(len(y.batch) == x.ndim for y in domains):
                axes = {domain.axis for domain in domains}
                layouts[x] = _between_kernels(x, axes, plan.graph.target.is_gpu)
    return layouts


def _between_kernels(node: Node, line_axes: Collection[int], is_gpu: bool) -> Layout:
    """`line_axes` are the axes that the kernels which write and read the array transform."""
    order, end = list(range(node.ndim)), max(line_axes) + 1
    # A few channels after the transformed axes would keep vectors from being whole.
    if math.prod(node.shape[end:]) * node.dtype.itemsize < _CACHE_LINE:
        order = order[end:] + order[:end]
    shape = [node.shape[axis] for axis in order]
    # Whole cache lines keep columns aligned, and an odd number keeps them out of each other's cache
    # sets. A GPU hashes its addresses, and gains more from a size that lets XLA reuse the memory.
    row = shape[-1] * node.dtype.itemsize
    if row >= _MIN_PADDED_ROW_BYTES and set(line_axes) != {order[-1]}:
        shape[-1] = (-(-row // _CACHE_LINE) | (not is_gpu)) * _CACHE_LINE // node.dtype.itemsize
    strides = dict(zip(order, _strides(tuple(shape)), strict=True))
    return Layout(tuple(shape), tuple(strides[axis] for axis in range(len(order))))


def aliases_of(
    plan: Plan, layouts: Mapping[Node, Layout], dead: Collection[Node]
) -> dict[Kernel, dict[int, int]]:
    """Maps, for each kernel, the positions of operands to those of the results that overwrite them.

    XLA would first copy an operand that is needed later, or that belongs to the program's caller.
    So of the graph's inputs, only the `dead` ones are overwritten.
    """
    readers = _readers(plan)
    aliases: dict[Kernel, dict[int, int]] = {kernel: {} for kernel in plan.kernels}
    for kernel, pairs in aliases.items() if debugging.is_enabled("work_in_place") else ():
        for i, x in enumerate(kernel.operands):
            is_own = x in dead or x in plan.owners or isinstance(x, NativeCall)
            if not is_own or not all(y is kernel or _precedes(y, kernel, plan) for y in readers[x]):
                continue
            for j, y in enumerate(kernel.results):
                is_free = j not in pairs.values() and not isinstance(y, Stack | OverlapAdd)
                is_alike = _placement(x, layouts[x]) == _placement(y, layouts[y])
                if is_free and is_alike and _may_overwrite(kernel, x, y):
                    pairs[i] = j
                    break
    return aliases


def _placement(node: Node, layout: Layout) -> tuple:
    """Returns a key that is equal for two arrays whose elements lie at the same addresses."""
    axes = [(node.shape[axis], layout.strides[axis]) for axis in long_axes(node.shape)]
    return node.dtype, math.prod(layout.shape), axes


def _precedes(reader: Kernel | Node | None, kernel: Kernel, plan: Plan) -> bool:
    """Whether the reader is a call that runs before the kernel.

    XLA may put off any other reader, by fusing it into a later one.
    """
    if isinstance(reader, NativeCall):
        return plan.levels[reader] < kernel.group.level
    return isinstance(reader, Kernel) and reader.group.level < kernel.group.level


def _may_overwrite(kernel: Kernel, x: Node, y: Node) -> bool:
    """Whether each line loads only its own points of `x`, and each before it stores that of `y`."""
    store_phase, store = next(pair for pair in kernel.array_moves() if pair[1].node is y)
    for phase, load in kernel.array_moves():
        if load.node is not x:
            continue
        is_parted = not all(isinstance(p, Loop) for p in kernel.phases[phase:store_phase])
        if phase != store_phase and not is_parted:
            return False
        # Once a whole line has been loaded, its points may be stored in any order.
        may_differ = {kernel.group.domain.axis} if is_parted else set()
        axes = zip(long_axes(x.shape), long_axes(y.shape), strict=True)
        if any(_walk(load, i) != _walk(store, j) for i, j in axes if j not in may_differ):
            return False
    return True


def _walk(access: Access, axis: int) -> tuple[int, list[int]]:
    """Returns the first index along that axis of the array, and its step in each of the loops."""
    offset, steps = Index(access.elements, axis).addresses()
    return offset, [
        step * (size > 1) for step, size in zip(steps, access.elements.shape, strict=True)
    ]
