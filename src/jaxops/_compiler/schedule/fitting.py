"""Schedules a graph again, with smaller groups, until every kernel fits the device."""

from collections.abc import Collection

from jaxops._compiler.codegen.calls import Call, calls_of
from jaxops._compiler.codegen.kernel import Kernel
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.nodes import Node
from jaxops._compiler.schedule.grouping import Limits
from jaxops._compiler.schedule.plan import Plan


def fitted(graph: Graph, dead: Collection[Node]) -> tuple[Plan, dict[Kernel, Call]]:
    """Returns a plan and the calls of its kernels. `dead` has the inputs that may be overwritten.

    A kernel that is too large, as for a GPU's shared memory, is split. If it has only one
    transform, that transform alone runs as a plain call.
    """
    limits = Limits()
    while True:
        plan = Plan(graph, limits)
        calls = calls_of(plan, dead)
        too_large = [kernel.group for kernel, call in calls.items() if not call.fits]
        if not too_large:
            return plan, calls
        for group in too_large:
            if (count := len(group.transforms)) == 1:
                limits.left_out.update(group.transforms)
            else:
                most = limits.transforms.get(group.domain, count)
                limits.transforms[group.domain] = min(count * 2 // 3, most)
