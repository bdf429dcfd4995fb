"""Schedules a graph again, with smaller groups, until every kernel fits the device."""

import functools
from collections.abc import Callable, Collection

from jaxops._compiler.codegen.calls import Call, call_of
from jaxops._compiler.codegen.kernel import Kernel
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.nodes import Accumulate, LineReduce, Node
from jaxops._compiler.schedule.buffers import layouts_of
from jaxops._compiler.schedule.chaining import Chain, chains_of
from jaxops._compiler.schedule.ownership import Limits
from jaxops._compiler.schedule.plan import Plan


def fitted(graph: Graph, dead: Collection[Node]) -> tuple[Plan, dict[Kernel, Call]]:
    """Returns a plan, and its calls under their last kernels.

    A kernel that is too large, as for a GPU's shared memory, first gives up accumulating, and is
    then split. If it has only one transform, that transform alone runs as a plain call.

    Args:
        dead: the graph's inputs that may be overwritten.
    """
    limits = Limits()
    while True:
        plan = Plan(graph, limits)
        called = functools.partial(call_of, plan=plan, layouts=layouts_of(plan), dead=dead)
        singles = {kernel: called(Chain((kernel,))) for kernel in plan.kernels}
        if not (too_large := [kernel.group for kernel, call in singles.items() if not call.fits]):
            return plan, _chained(plan, singles, functools.cache(called))
        for group in too_large:
            if any(isinstance(x, Accumulate) for x in group.nodes):
                limits.without_accumulation.add(group.domain)
            elif len(group.transforms) < 2 and any(isinstance(x, LineReduce) for x in group.nodes):
                limits.without_reduction.add(group.domain)
            elif (count := len(group.transforms)) == 1:
                limits.left_out.update(group.transforms)
            else:
                most = limits.transforms.get(group.domain, count)
                limits.transforms[group.domain] = min(count * 2 // 3, most)


def _chained(
    plan: Plan, singles: dict[Kernel, Call], called: Callable[[Chain], Call]
) -> dict[Kernel, Call]:
    chains = chains_of(plan, lambda chain: called(chain).fits)
    return {x.kernels[-1]: called(x) if x.kernels[1:] else singles[x.kernels[0]] for x in chains}
