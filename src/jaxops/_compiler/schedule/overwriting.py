"""Which results of a kernel take the memory of an operand."""

import itertools
from collections.abc import Collection, Container, Hashable, Mapping

from jaxops._compiler import debugging
from jaxops._compiler.codegen.accesses import Access, Index
from jaxops._compiler.codegen.kernel import Kernel
from jaxops._compiler.codegen.pointwise import Loop
from jaxops._compiler.ir.index_map import Addresses, long_axes
from jaxops._compiler.ir.nodes import NativeCall, Node, OverlapAdd, Reduce
from jaxops._compiler.schedule.chaining import Chain
from jaxops._compiler.schedule.plan import Plan

Placements = Mapping[Node, Hashable]  # Equal for arrays whose elements lie at the same addresses.
_MAX_DEPTH = 6  # How many of XLA's operations are followed from an array to a kernel.


def aliases_of(
    chain: Chain, plan: Plan, placements: Placements, dead: Collection[Node]
) -> dict[int, int]:
    """Maps the positions of the chain's operands to those of the results that overwrite them.

    XLA would first copy an operand that is needed later, or that belongs to the program's caller.
    So of the graph's inputs, only the `dead` ones are overwritten, which are a loop's carries.
    """
    pairs: dict[int, int] = {}
    operands = chain.operands if debugging.is_enabled("work_in_place") else ()
    for i, x in sorted(enumerate(operands), key=lambda pair: pair[1] not in dead):
        for j, y in enumerate(chain.results):
            is_free = j not in pairs.values() and _may_take(chain, x, y, plan, placements, dead)
            if is_free and (x in dead or not _would_copy_a_carry(y, plan, placements, dead)):
                pairs[i] = j
                break
    return dict(sorted(pairs.items()))


def _may_take(
    chain: Chain, x: Node, y: Node, plan: Plan, placements: Placements, dead: Collection[Node]
) -> bool:
    is_own = x in dead or x in plan.owners or isinstance(x, NativeCall)
    is_alike = y in placements and placements.get(x) == placements[y]
    if not is_own or not is_alike or isinstance(y, OverlapAdd):
        return False
    others = (reader for reader in plan.readers[x] if reader not in chain.kernels)
    is_last_use = all(_precedes(reader, chain.kernels[0], plan) for reader in others)
    return is_last_use and _may_overwrite_in_chain(chain, x, y)


def _would_copy_a_carry(
    y: Node, plan: Plan, placements: Placements, dead: Collection[Node]
) -> bool:
    """Whether `y` is a loop's next carry, and no kernel overwrites the old one.

    XLA keeps both in one buffer, and with them all that `y` overwrites. That buffer would then be
    needed twice over while the old carry is read.
    """
    alike = [x for x in dead if placements.get(x) == placements[y]]
    if None not in plan.readers[y] or not alike:
        return False
    return not any(
        _may_take(Chain((kernel,)), x, result, plan, placements, dead)
        for x in alike
        for kernel in plan.readers[x]
        if isinstance(kernel, Kernel)
        for result in kernel.results
    )


def _precedes(reader: Kernel | Node | None, kernel: Kernel, plan: Plan, depth: int = 0) -> bool:
    """Whether the reader is sure to run before the kernel.

    XLA may put off one of its own operations, by fusing it into a later one. It does not repeat a
    reduction, though.
    """
    if isinstance(reader, NativeCall):
        return plan.levels[reader] < kernel.group.level
    if isinstance(reader, Kernel):
        return reader.group.level < kernel.group.level or (depth > 0 and reader is kernel)
    if reader is None or depth > _MAX_DEPTH:
        return False
    later = (_precedes(x, kernel, plan, depth + 1) for x in plan.readers[reader])
    return any(later) if isinstance(reader, Reduce) else all(later)


def _may_overwrite_in_chain(chain: Chain, x: Node, y: Node) -> bool:
    """Whether no kernel loads a point of `x` after that of `y` has been stored."""
    position = next(i for i, kernel in enumerate(chain.kernels) if y in kernel.results)
    if any(kernel.gathers(x) for kernel in chain.kernels):
        return False
    if any(x in kernel.operands for kernel in chain.kernels[position + 1 :]):
        return False
    store = chain.accesses(y)[0]
    chunked = {store.elements.sources[axis] for axis in chain.chunk_axes}
    stays_in_chunk = all(_walks_alike(load, store, chunked) for load in chain.accesses(x))
    return stays_in_chunk and may_overwrite(chain.kernels[position], x, y)


def may_overwrite(kernel: Kernel, x: Node, y: Node) -> bool:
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
