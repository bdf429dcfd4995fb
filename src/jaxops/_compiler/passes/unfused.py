"""The passes that keep nodes out of kernels, and record on each node why."""

import dataclasses
from collections.abc import Sequence

from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.nodes import Fourier, Node
from jaxops._compiler.ir.rewriting import rebuild, with_operands
from jaxops._compiler.ir.transforms import as_call
from jaxops._compiler.schedule import costs, legality


def leave_unfusable_transforms(graph: Graph) -> Graph:
    """Makes a plain call of each transform that no kernel can run."""
    return _leave(
        graph,
        {
            x: legality.why_unfusable(x.transform, x.operands[0], graph.target)
            for x in graph.transforms
        },
    )


def leave_slow_transforms(graph: Graph) -> Graph:
    """Makes a plain call of each transform that would lose in a kernel."""
    return _leave(graph, {x: costs.why_no_gain(x, graph) for x in graph.transforms})


def leave_slow_transposes(graph: Graph) -> Graph:
    """Leaves to XLA each transpose through which a kernel's loads would be scattered."""
    moving = filter(costs.is_slow_to_load, graph.nodes)
    slow = (x for x in moving if not costs.transposes_in_registers(x, graph))
    return _leave(graph, dict.fromkeys(slow, "it moves the last axis"))


def leave_slow_steps(graph: Graph) -> Graph:
    """Leaves to XLA the elementwise steps and selections that it runs faster."""
    return _leave(graph, dict.fromkeys(costs.slow_steps(graph), "XLA runs it faster"))


def _leave(graph: Graph, reasons: dict) -> Graph:
    def visit(old: Node, operands: Sequence[Node]) -> Node:
        node = with_operands(old, operands)
        if not (reason := reasons.get(old)):
            return node
        if isinstance(node, Fourier):
            return as_call(node, reason)
        return dataclasses.replace(node, unfused=reason)

    return rebuild(graph, visit) if any(reasons.values()) else graph
