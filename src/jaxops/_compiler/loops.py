"""Runs a scan several iterations at a time, if its body is one cluster and that saves kernels."""

from collections.abc import Sequence
from typing import Any

import jax
from jax import lax
from jax.extend.core import Jaxpr, JaxprEqn, Var

from jaxops._compiler import debugging, pipeline
from jaxops._compiler.cluster import Emitted, Folded, emit_graph
from jaxops._compiler.frontend.bodies import bodies_of
from jaxops._compiler.frontend.importing import constant_of
from jaxops._compiler.frontend.jaxpr_graph import is_plain
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.nodes import Input, Node
from jaxops._compiler.passes import unrolling


def unrolled(
    scan: JaxprEqn, body: Jaxpr, parts: Sequence[Folded | JaxprEqn]
) -> tuple[int, Jaxpr, Emitted] | None:
    """Returns how many iterations to run at a time, and the body that does so; None to run one."""
    length, is_simple = scan.params["length"], not scan.params["jaxpr"].consts
    if not (debugging.is_enabled("unroll_loops") and is_simple and scan.params.get("unroll") == 1):
        return None
    if len(parts) != 1 or not isinstance(folded := parts[0], Folded) or folded.graph is None:
        return None
    if not isinstance(length, int) or not all(is_plain(x.aval) for x in scan.invars + scan.outvars):
        return None
    graph, carries = (
        _whole_body(body, folded.cluster.jaxpr, folded.graph),
        bodies_of(scan)[0].carries,
    )
    if (count := unrolling.iterations_to_unroll(graph, carries, length)) == 1:
        return None
    graph = unrolling.unrolled(graph, carries, count, scan.params["reverse"])
    pipeline.checked(graph, graph, "unroll_loops", folded.dump)
    inputs, results = (
        [Var(x.aval.update(shape=node.shape)) for x, node in zip(*pairs, strict=True)]
        for pairs in ((body.invars, graph.inputs), (body.outvars, graph.results))
    )
    dead = set(graph.inputs[carries.start : carries.stop]) - set(graph.results)
    emitted = emit_graph(folded, graph, inputs, results, dead)
    debug_info = body.debug_info.with_unknown_names()
    return count, Jaxpr((), inputs, results, emitted.equations, debug_info=debug_info), emitted


def _whole_body(body: Jaxpr, cluster: Jaxpr, graph: Graph) -> Graph:
    """Returns the cluster's graph with all the inputs and results of the body that it makes up."""
    nodes: dict[Any, Node] = {x: Input(x.aval.shape, x.aval.dtype, ()) for x in body.invars}
    nodes |= zip([*cluster.invars, *cluster.outvars], graph.inputs + graph.results, strict=True)
    results = (nodes[x] if isinstance(x, Var) else constant_of(x.aval, x.val) for x in body.outvars)
    return Graph(tuple(nodes[x] for x in body.invars), tuple(results), graph.target)


def run_unrolled(
    scan: JaxprEqn, count: int, unrolled: Any, single: Any, *operands: jax.Array
) -> Sequence[jax.Array]:
    """Runs the scan with the `unrolled` body, and any last iterations with the `single` one."""
    carries = bodies_of(scan)[0].carries
    rounds, rest = divmod(scan.params["length"], count)
    stacks = operands[carries.stop :]
    # A reversed scan takes its last slices first, so those that are left over lie at the front.
    order = -1 if scan.params["reverse"] else 1
    cut = rest if scan.params["reverse"] else rounds * count
    first, others = (slice(cut), slice(cut, None))[::order]
    slices = [x[first].reshape(rounds, count, *x.shape[1:]) for x in stacks]
    params = scan.params | {"jaxpr": unrolled, "length": rounds}
    results = scan.primitive.bind(*operands[: carries.stop], *slices, **params)
    carry, ys = results[: len(carries)], [lax.collapse(y, 0, 2) for y in results[len(carries) :]]
    if not rest:
        return [*carry, *ys]
    params = scan.params | {"jaxpr": single, "length": rest}
    results = scan.primitive.bind(
        *operands[: carries.start], *carry, *(x[others] for x in stacks), **params
    )
    pairs = zip(ys, results[len(carries) :], strict=True)
    return [*results[: len(carries)], *(lax.concatenate(pair[::order], 0) for pair in pairs)]
