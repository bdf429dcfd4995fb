"""How the kernels' arrays lie in memory, and which results overwrite an operand."""

import itertools
import math
from collections.abc import Collection, Container, Iterable, Mapping
from typing import NamedTuple

from jaxops._compiler import debugging
from jaxops._compiler.codegen.kernel import Kernel
from jaxops._compiler.codegen.pointwise import Access, Index, Loop, width_of
from jaxops._compiler.ir.index_map import Addresses, Shape, long_axes
from jaxops._compiler.ir.nodes import NativeCall, Node, OverlapAdd
from jaxops._compiler.schedule.chaining import Chain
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
        for x in (*kernel.operands, *kernel.results):
            layouts.setdefault(x, Layout(x.shape, _strides(x.shape)))
        for x in kernel.results if debugging.is_enabled("choose_layouts") else ():
            kernels = [k for k in (kernel, *plan.readers[x]) if isinstance(k, Kernel)]
            axes = _line_axes(x, kernels)
            is_private = len(kernels) > len(plan.readers[x]) and not isinstance(x, OverlapAdd)
            if is_private and axes:
                layouts[x] = _between_kernels(x, axes, plan.graph.target.is_gpu)
    return layouts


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
                and _placement(x, scratch.layouts[x]) == _placement(y, layout)
                and _may_overwrite(kernel, x, y)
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


def aliases_of(
    chain: Chain, plan: Plan, layouts: Mapping[Node, Layout], dead: Collection[Node]
) -> dict[int, int]:
    """Maps the positions of the chain's operands to those of the results that overwrite them.

    XLA would first copy an operand that is needed later, or that belongs to the program's caller.
    So of the graph's inputs, only the `dead` ones are overwritten.
    """
    pairs: dict[int, int] = {}
    for i, x in enumerate(chain.operands) if debugging.is_enabled("work_in_place") else ():
        is_own = x in dead or x in plan.owners or isinstance(x, NativeCall)
        others = (y for y in plan.readers[x] if y not in chain.kernels)
        if not is_own or not all(_precedes(y, chain.kernels[0], plan) for y in others):
            continue
        for j, y in enumerate(chain.results):
            is_free = j not in pairs.values() and not isinstance(y, OverlapAdd)
            is_alike = _placement(x, layouts[x]) == _placement(y, layouts[y])
            if is_free and is_alike and _may_overwrite_in_chain(chain, x, y):
                pairs[i] = j
                break
    return pairs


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


def _may_overwrite_in_chain(chain: Chain, x: Node, y: Node) -> bool:
    """Whether no kernel loads a point of `x` after that of `y` has been stored."""
    position = next(i for i, kernel in enumerate(chain.kernels) if y in kernel.results)
    if any(x in kernel.operands for kernel in chain.kernels[position + 1 :]):
        return False
    store = chain.accesses(y)[0]
    chunked = {store.elements.sources[axis] for axis in chain.chunk_axes}
    stays_in_chunk = all(_walks_alike(load, store, chunked) for load in chain.accesses(x))
    return stays_in_chunk and _may_overwrite(chain.kernels[position], x, y)


def _may_overwrite(kernel: Kernel, x: Node, y: Node) -> bool:
    """Whether each line loads only its own points of `x`, and each before it stores that of `y`."""
    loads, stores = ([pair for pair in kernel.array_moves() if pair[1].node is z] for z in (x, y))
    for (phase, load), (store_phase, store) in itertools.product(loads, stores):
        # Each slice of a stack is stored apart, and only its own loads matter to it.
        fixed = [i for i in long_axes(y.shape) if i not in store.elements.sources]
        if x.shape == y.shape and any(_is_elsewhere(load, store, i) for i in fixed):
            continue
        is_parted = not all(isinstance(p, Loop) for p in kernel.phases[phase:store_phase])
        if phase != store_phase and not is_parted:
            return False
        # Once a whole line has been loaded, its points may be stored in any order.
        may_differ = {store.elements.sources[kernel.group.domain.axis]} if is_parted else set()
        if not _walks_alike(load, store, set(range(y.ndim)) - may_differ):
            return False
    return True


def _is_elsewhere(load: Access, store: Access, axis: int) -> bool:
    """Whether the load stays at one index along that axis, and the store at another."""
    offset, strides, breaks = _walk(load, axis)
    return not (any(strides) or breaks) and offset != _walk(store, axis).offset


def _walks_alike(load: Access, store: Access, axes: Container[int]) -> bool:
    """Whether the two accesses have the same indices along those axes of the stored array."""
    pairs = zip(long_axes(load.node.shape), long_axes(store.node.shape), strict=True)
    return all(_walk(load, i) == _walk(store, j) for i, j in pairs if j in axes)


def _walk(access: Access, axis: int) -> Addresses:
    """Returns the indices along that axis of the array, in terms of the kernel's loops."""
    walk = Index(access.elements, axis).addresses()
    sizes = zip(walk.strides, access.elements.shape, strict=True)
    return walk._replace(strides=[step * (size > 1) for step, size in sizes])
