"""How the kernels' arrays lie in memory."""

import itertools
import math
from collections.abc import Collection, Iterable
from typing import NamedTuple

from jaxops._compiler import debugging
from jaxops._compiler.codegen.accesses import Access, Index, width_of
from jaxops._compiler.codegen.kernel import Kernel
from jaxops._compiler.ir.index_map import Movement, Shape, long_axes
from jaxops._compiler.ir.nodes import Node, OverlapAdd, movement_of
from jaxops._compiler.schedule.chaining import Chain
from jaxops._compiler.schedule.overwriting import may_overwrite
from jaxops._compiler.schedule.plan import Plan

# Small planes are taken several at a time up to this size, so long as this many chunks are left.
# Each pair is for the CPU and for a GPU.
_WANTED_CHUNK_BYTES, _MIN_CHUNKS = (64 << 10, 16 << 10), (64, 1024)
_CACHE_LINE = 64
_MIN_PADDED_ROW_BYTES = 1024  # A shorter row would grow too much.


class Layout(NamedTuple):
    shape: Shape  # The shape of the array that XLA is asked for.
    strides: Shape  # The stride of each of the node's axes, in elements.


def _strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def layouts_of(plan: Plan) -> dict[Node, Layout]:
    """Lays out each array of a kernel. One that only kernels touch may lie as suits them."""
    layouts: dict[Node, Layout] = {}
    for kernel in plan.kernels:
        for x in kernel.operands:
            layouts.setdefault(x, Layout(x.shape, _strides(x.shape)))
        for x in kernel.results:
            layouts[x] = Layout(with_unit_axes(x, plan), _strides(x.shape))
        for x in kernel.results if debugging.is_enabled("choose_layouts") else ():
            kernels = [k for k in (kernel, *plan.readers[x]) if isinstance(k, Kernel)]
            axes = _line_axes(x, kernels)
            is_private = len(kernels) > len(plan.readers[x]) and not isinstance(x, OverlapAdd)
            if is_private and axes and not any(k.gathers(x) for k in kernels):
                layouts[x] = _between_kernels(x, axes, plan.graph.target.is_gpu)
    return layouts


def with_unit_axes(x: Node, plan: Plan) -> Shape:
    """Returns the shape in which a call should give its result: that which its readers want.

    If XLA itself adds an axis of size 1, it may give the array another layout, and then copy it.
    """
    reshapes = (y for y in plan.readers[x] if isinstance(y, Node) and y.operands == (x,))
    shapes = (y.shape for y in reshapes if movement_of(y) == Movement.RESHAPE)
    return max((x.shape, *shapes), key=len)


def _line_axes(x: Node, kernels: Iterable[Kernel]) -> set[int]:
    """Returns the array's axes along which the lines of those kernels run."""
    sources = {
        access.elements.sources[kernel.group.domain.axis]
        for kernel in kernels
        for _, access in kernel.array_moves()
        if access.node is x
    }
    return sources - {None}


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


class Scratch(NamedTuple):
    """The scratch arrays of a chain."""

    # A chunk has this many indices of the last chunk axis, so that even small planes fill a block.
    depth: int
    layouts: dict[Node, Layout]  # The layout of one chunk of each node.
    numbers: dict[Node, int]  # The scratch array that holds each node.
    sizes: list[int]  # The size of each scratch array, in real numbers.


def scratch_of(chain: Chain, is_gpu: bool) -> Scratch:
    scratch = Scratch(_depth(chain, is_gpu), {}, {}, [])
    last_readers = {x: kernel for kernel in chain.kernels for x in kernel.operands}
    live: dict[int, Node] = {}
    for kernel in chain.kernels:
        for y in (y for y in kernel.results if y in chain.scratch):
            layout = scratch.layouts[y] = _in_chunk(y, chain, scratch.depth, is_gpu)
            overwritten = (
                number
                for number, x in live.items()
                if last_readers[x] is kernel
                and debugging.is_enabled("work_in_place")
                and placement_of(x, scratch.layouts[x]) == placement_of(y, layout)
                and may_overwrite(kernel, x, y)
            )
            unused = (number for number in itertools.count() if number not in live)
            number = scratch.numbers[y] = next(itertools.chain(overwritten, unused))
            live[number] = y
            scratch.sizes.extend([0] * (number == len(scratch.sizes)))
            size = math.prod(layout.shape) * width_of(y)
            scratch.sizes[number] = max(scratch.sizes[number], size)
        live = {number: x for number, x in live.items() if last_readers[x] is not kernel}
    return scratch


def _depth(chain: Chain, is_gpu: bool) -> int:
    if not chain.chunk_axes:
        return 1
    axis = chain.chunk_axes[-1]
    details = (x for k in chain.kernels for _, x in (*k.details(Access), *k.details(Index)))
    if any(len(x.elements.lines[axis]) > 1 for x in details):
        return 1
    chunk_bytes = max(x.bytes for x in chain.scratch) // chain.chunks
    most = min(_WANTED_CHUNK_BYTES[is_gpu] // chunk_bytes, chain.chunks // _MIN_CHUNKS[is_gpu])
    size = chain.kernels[0].group.domain.batch[axis]
    return max(n for n in range(1, max(most, 1) + 1) if size % n == 0)


def _in_chunk(x: Node, chain: Chain, depth: int, is_gpu: bool) -> Layout:
    sources = [chain.accesses(x)[0].elements.sources[axis] for axis in chain.chunk_axes]
    shape = [1 if axis in sources else size for axis, size in enumerate(x.shape)]
    for axis in sources[-1:]:
        shape[axis] = depth
    chunk, line_axes = Node(tuple(shape), x.dtype, ()), _line_axes(x, chain.kernels)
    if not is_gpu and line_axes:
        return _between_kernels(chunk, line_axes, is_gpu)
    if x.ndim - 1 in line_axes:
        # The rows that share half a warp start as many banks apart as each has threads in it.
        threads = min(1 << max(shape[-1] // 16, 1).bit_length() - 1, 16)
        shape[-1] += (threads - shape[-1]) % (2 * threads) if threads < 16 else 0
    return Layout(tuple(shape), _strides(tuple(shape)))


def placement_of(node: Node, layout: Layout) -> tuple:
    """Returns a key that is equal for two arrays whose elements lie at the same addresses."""
    axes = [(node.shape[axis], layout.strides[axis]) for axis in long_axes(node.shape)]
    return node.dtype, math.prod(layout.shape), axes
