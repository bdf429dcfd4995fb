"""Joins kernels along different axes into one call, which takes a chunk at a time through them all.

A chunk is a plane or a small volume: all the lines that share their indices along the chunk axes.
The arrays between the kernels then shrink to one chunk, in a GPU's shared memory or a CPU's cache.
"""

import dataclasses
import functools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence

from jaxops._compiler import debugging
from jaxops._compiler.codegen.accesses import Access
from jaxops._compiler.codegen.kernel import Kernel
from jaxops._compiler.ir import runs
from jaxops._compiler.ir.index_map import Axis, long_axes
from jaxops._compiler.ir.nodes import Node
from jaxops._compiler.schedule import costs, factoring
from jaxops._compiler.schedule.plan import Plan

_MAX_TRANSFORMS = 24  # More transforms in one call gain little, and take long to compile.


@dataclasses.dataclass(frozen=True, eq=False)
class Chain:
    """The kernels of one call, in their order. Most calls have only one."""

    kernels: tuple[Kernel, ...]
    chunk_axes: tuple[int, ...] = ()  # These axes have the same numbers in every kernel.

    @functools.cached_property
    def scratch(self) -> Sequence[Node]:
        """The arrays between the kernels, which nothing else reads."""
        read = {x for kernel in self.kernels for x in kernel.operands}
        return [x for kernel in self.kernels for x in kernel.results if x in read]

    @functools.cached_property
    def operands(self) -> Sequence[Node]:
        read = dict.fromkeys(x for kernel in self.kernels for x in kernel.operands)
        return [x for x in read if x not in self.scratch]

    @functools.cached_property
    def results(self) -> Sequence[Node]:
        return [x for kernel in self.kernels for x in kernel.results if x not in self.scratch]

    @property
    def chunks(self) -> int:
        return math.prod(self.kernels[0].group.domain.batch[axis] for axis in self.chunk_axes)

    @property
    def origin(self) -> Node:
        """The node whose source line stands for the call: the first transform, if there is one."""
        first = self.kernels[0]
        return next(x for x in (*first.transforms, *first.group.nodes) if x.eqn)

    def accesses(self, x: Node) -> list[Access]:
        return [move for k in self.kernels for _, move in k.array_moves() if move.node is x]


def chains_of(plan: Plan, fits: Callable[[Chain], bool]) -> list[Chain]:
    """Returns a chain for every kernel. Each is called where its last kernel stands in the plan."""
    chains: dict[Chain, None] = {}
    makers: dict[Node, Chain] = {}
    for kernel in plan.kernels:
        chain = Chain((kernel,))
        earlier = [x for x in dict.fromkeys(map(makers.get, kernel.operands)) if x]
        # The kernel takes on all the chains that only it waits for, or else none.
        free = [x for x in earlier if _may_wait(x, kernel, plan)]
        if free and debugging.is_enabled("chain_kernels"):
            kernels = sorted((k for x in free for k in x.kernels), key=plan.positions.__getitem__)
            longer = _with_chunk_axes(Chain((*kernels, kernel)))
            if longer and _gains(longer, plan) and fits(longer):
                chain = longer
                for x in free:
                    del chains[x]
        chains[chain] = None
        makers.update(dict.fromkeys(chain.results, chain))
    return list(chains)


def _may_wait(chain: Chain, kernel: Kernel, plan: Plan) -> bool:
    """Whether the chain can run as late as the kernel, and keep to itself what it hands on."""
    for x in chain.results:
        readers = plan.readers[x]
        if x in kernel.operands:
            if readers != [kernel] or kernel.gathers(x):
                return False
        elif any(y and plan.positions[y] < plan.positions[kernel] for y in readers):
            return False
    return True


def _with_chunk_axes(chain: Chain) -> Chain | None:
    """Finds the axes along which every kernel reads only its own index of each scratch array."""
    domains = [kernel.group.domain for kernel in chain.kernels]
    if len({(len(domain.batch), domain.precision) for domain in domains}) > 1:
        return None
    precision, batch = domains[0].precision, domains[0].batch
    if any(kernel.overlaps or not kernel.transforms for kernel in chain.kernels):
        return None
    if any(x.dtype.kind not in "fc" or _real_type(x) != precision for x in chain.scratch):
        return None
    # The axes after the last line's stay within a chunk, since they are contiguous in memory.
    axes = {i for i in long_axes(batch) if i < max(domain.axis for domain in domains)}
    for kernel, domain in zip(chain.kernels, domains, strict=True):
        axes = {i for i in axes - {kernel.serial_axis} if domain.batch[i] == batch[i]}
    for x in chain.scratch:
        walked: dict[int, set[int | None]] = defaultdict(set)
        for elements in (access.elements for access in chain.accesses(x)):
            for i in axes:
                source = elements.sources[i]
                is_own = source is not None and x.shape[source] == batch[i]
                is_own &= elements.axes[i] == Axis(source, runs.whole(batch[i]))
                walked[i].add(source if is_own else None)
        axes = {i for i in axes if len(walked[i]) == 1 and None not in walked[i]}
    return Chain(chain.kernels, tuple(sorted(axes)))


def _real_type(x: Node) -> object:
    return x.dtype.type(0).real.dtype


def _gains(chain: Chain, plan: Plan) -> bool:
    lengths = (x.transform.lengths[0] for kernel in chain.kernels for x in kernel.transforms)
    # On a GPU, a length with a large prime factor has about three times the code and the registers.
    weight = 3 if plan.graph.target.is_gpu else 1
    if sum(1 if factoring.has_stages(n) else weight for n in lengths) > _MAX_TRANSFORMS:
        return False
    # Kernels mostly work in place, so about as much is live as the largest of them reads.
    live = max(sum(x.bytes for x in k.operands if x in chain.scratch) for k in chain.kernels)
    return costs.chunks_gain(chain.chunks, live // chain.chunks, plan.graph.target)
