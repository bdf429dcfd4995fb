"""Compiles one cluster: imports it, runs the passes, schedules it and emits its equations."""

import functools
import itertools
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from jax.extend.core import JaxprEqn, Var

from jaxops._compiler import pipeline
from jaxops._compiler.codegen.emitting import emit
from jaxops._compiler.codegen.printing import kernel_text, plan_text
from jaxops._compiler.debugging import Dump
from jaxops._compiler.decisions import Decision
from jaxops._compiler.frontend import transforms
from jaxops._compiler.frontend.clustering import Cluster, is_transform
from jaxops._compiler.frontend.context import Scope
from jaxops._compiler.frontend.importing import imported
from jaxops._compiler.frontend.jaxpr_graph import equations_of
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.nodes import Node
from jaxops._compiler.schedule.describing import kernel_decisions, transform_decisions
from jaxops._compiler.schedule.fitting import fitted
from jaxops._compiler.target import Target


class Folded(NamedTuple):
    """A cluster whose transforms have absorbed their neighbours, and are yet to be scheduled."""

    cluster: Cluster
    graph: Graph | None  # None if the cluster has no transform that jaxops may change.
    decisions: Sequence[Decision]
    dump: Dump


class Emitted(NamedTuple):
    equations: Sequence[JaxprEqn]
    decisions: Sequence[Decision] = ()
    gpu_sources: Sequence[str] = ()


def fold(cluster: Cluster, scope: Scope, target: Target, dump: Dump) -> Folded:
    own = [eqn for eqn in cluster.equations if eqn.primitive.name in transforms.TRANSFORMS]
    refused = {eqn: reason for eqn in own if (reason := transforms.why_left_alone(eqn, target))}
    has_other_seeds = not own or sum(map(is_transform, cluster.equations)) > len(own)
    decisions = list(itertools.starmap(refusal, refused.items()))
    if len(refused) == len(own) and (target.no_fusion or not has_other_seeds):
        return Folded(cluster, None, decisions, dump)
    graph = imported(cluster.jaxpr, scope.constants, target, scope.residuals, refused)
    graph = pipeline.run(pipeline.FOLDING, pipeline.checked(graph, graph, "import", dump), dump)
    decisions = [*transform_decisions(graph), *decisions]
    return Folded(cluster, pipeline.run(pipeline.SELECTING, graph, dump), decisions, dump)


def refusal(eqn: JaxprEqn, reason: str) -> Decision:
    """Returns the decision to leave a transform as it was written."""
    name, params = eqn.primitive.name, transforms.left_alone(eqn).params
    action = "xla" if name == "fft" else params["implementation"] or "native"
    if name == "fft":
        operation = params["fft_type"].name.lower()
    else:
        operation = (
            params["transform"].name if "transform" in params else name.removeprefix("jaxops_")
        )
    return Decision(eqn.source_info.traceback, operation, eqn.invars[0].aval, action, reason)


def emit_cluster(folded: Folded, carries: Collection[Var]) -> Emitted:
    """`carries` has the variables that a loop around the cluster writes anew."""
    cluster, graph = folded.cluster, folded.graph
    if graph is None:
        return Emitted(list(map(transforms.left_alone, cluster.equations)))
    inputs = zip(cluster.jaxpr.invars, graph.inputs, strict=True)
    dead = {node for x, node in inputs if x in carries and x in cluster.dead}
    return emit_graph(folded, graph, cluster.jaxpr.invars, cluster.jaxpr.outvars, dead)


def emit_graph(
    folded: Folded, graph: Graph, inputs: Sequence[Any], results: Sequence[Any], dead: set[Node]
) -> Emitted:
    """Returns equations that compute the graph between those variables.

    Args:
        folded: the cluster that the graph comes from.
        dead: the graph's inputs that a kernel may overwrite.
    """
    dump = folded.dump
    if graph.transforms:
        graph = pipeline.run(pipeline.LOWERING, graph, dump)
    plan, calls = fitted(graph, dead)
    pipeline.checked(plan.graph, graph, "grouping", dump)
    dump.write("schedule.txt", lambda: plan_text(plan, calls))
    for call in calls.values():
        dump.write(f"{call.name}.txt", functools.partial(kernel_text, call, plan))
        if call.gpu_source:
            dump.write(f"{call.name}.cu", call.gpu_source.rstrip)
    origin = next(filter(is_transform, folded.cluster.equations), folded.cluster.equations[0])
    run = functools.partial(emit, plan, calls, origin)
    return Emitted(
        equations_of(run, inputs, results, origin, is_final=True),
        list(kernel_decisions(plan, [call.chain for call in calls.values()])),
        [call.gpu_source for call in calls.values() if call.gpu_source],
    )
