"""Compiles a jaxpr that is about to be lowered, and every jaxpr inside it."""

import contextlib
import dataclasses
import functools
import gc
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
from jax.extend.core import Jaxpr, JaxprEqn

from jaxops._compiler import cluster, debugging, loops, pipeline
from jaxops._compiler.bands.rewriting import skip_zeros
from jaxops._compiler.cluster import Emitted, Folded
from jaxops._compiler.codegen.movement import place_movement
from jaxops._compiler.debugging import Dump
from jaxops._compiler.decisions import Decision
from jaxops._compiler.frontend.bodies import (
    CALLS,
    Body,
    bodies_of,
    nested_equations,
    opened,
    reclosed,
    trip_count,
    with_bodies,
)
from jaxops._compiler.frontend.clustering import (
    Cluster,
    clustered,
    has_plain_transforms,
    is_transform,
    is_transform_or_phase,
)
from jaxops._compiler.frontend.context import Context, Scope
from jaxops._compiler.frontend.jaxpr_graph import is_jit, is_library_call
from jaxops._compiler.frontend.masks import select_by_masks
from jaxops._compiler.frontend.scans import index_stacks
from jaxops._compiler.frontend.simplifying import is_polar_form
from jaxops._compiler.sharding.describing import exchange_decisions
from jaxops._compiler.sharding.meshes import NO_MESH
from jaxops._compiler.sharding.partitioning import partition
from jaxops._compiler.target import Target
from jaxops._core import versions
from jaxops._core.lowering import standard_promotion
from jaxops._core.marks import mark_of, parsed


class Compiled(NamedTuple):
    jaxpr: Any
    decisions: Sequence[Decision]
    layouts: Sequence[Any] = ()  # How each result of a whole program is sharded, where known.


def compile_program(
    program: Any,
    name: str,
    context: Context,
    target: Target,
    compile_kernel: Callable[[str], None] = lambda source: None,
) -> Compiled:
    """Compiles a closed jaxpr. `compile_kernel` gets each GPU kernel's source once it is final."""
    pipeline.check_switches()
    if "all" in debugging.disabled():
        target = dataclasses.replace(target, no_kernels="JAXOPS_DISABLE has turned all passes off")
    dump = Dump.from_environment().subfolder(f"{name}-{target.platform}")
    dump.write("input.jaxpr", lambda: str(program))
    with _collector_paused(), standard_promotion(), jax.sharding.use_abstract_mesh(NO_MESH):
        program, target, layouts = partition(program, context, target, _may_inline)
        compiled = _Driver(target, functools.cache(compile_kernel), dump).compile(program, context)
    dump.write("output.jaxpr", lambda: str(compiled.jaxpr))
    return compiled._replace(layouts=layouts)


class _Analysed(NamedTuple):
    """A jaxpr whose inner bodies are compiled, and whose own clusters are folded."""

    scope: Scope
    jaxpr: Jaxpr
    parts: Sequence[Folded | JaxprEqn]
    # The decisions so far, each after the traceback of the equation of this jaxpr that it is in.
    decisions: Sequence[tuple[Any, Decision]]


class _Driver:
    def __init__(self, target: Target, compile_kernel: Callable[[str], None], dump: Dump) -> None:
        self._target, self._compile_kernel, self._dump = target, compile_kernel, dump
        # A body that is called many times stays one body, so that it is compiled once.
        self.compile = functools.cache(self._compile)
        self._analysed = functools.cache(self._analyse)

    def _target_in(self, context: Context) -> Target:
        return (
            dataclasses.replace(self._target, is_partitioned=False)
            if context.is_local
            else self._target
        )

    def _compile(self, whole: Any, context: Context) -> Compiled:
        analysed = self._analysed(whole, context)
        carries = {analysed.jaxpr.invars[i] for i in context.carries}
        parts = [
            cluster.emit_cluster(part, carries) if isinstance(part, Folded) else Emitted([part])
            for part in analysed.parts
        ]
        equations = [eqn for part in parts for eqn in part.equations]
        jaxpr = analysed.jaxpr.replace(eqns=equations, debug_info=analysed.jaxpr.debug_info)
        return self._finish(analysed, reclosed(jaxpr, whole), parts)

    def _analyse(self, whole: Any, context: Context) -> _Analysed:
        target = self._target_in(context)
        whole, about_bands = skip_zeros(whole, context.constants, target, _may_inline)
        scope = Scope(whole, context, _may_inline)
        scope.decisions += (*about_bands, *exchange_decisions(scope.graph.equations()))
        graph = scope.graph
        select_by_masks(graph, scope.masks)
        if debugging.is_enabled("slice_in_place"):
            index_stacks(graph, target)
        # Constants are followed through the bodies as those were written.
        contexts = {
            eqn: [scope.context_of(eqn, body) if body.jaxpr else None for body in bodies_of(eqn)]
            for eqn in graph.equations()
        }
        for step in pipeline.FRONTEND:
            if debugging.is_enabled(step.__name__):
                step(scope, target)
        decisions = [(decision.traceback, decision) for decision in scope.decisions]
        for eqn, inner in contexts.items():
            for decision in self._compile_inside(eqn, inner, scope) if eqn in graph else ():
                decisions.append((eqn.source_info.traceback, decision))
        jaxpr = graph.to_jaxpr()
        target = dataclasses.replace(target, has_plain_arrays=has_plain_transforms(jaxpr))
        parts: list[Folded | JaxprEqn] = []
        # The factors of a loop's transforms are often computed ahead of that loop.
        is_around = any(decision.action == "native" for _, decision in decisions)
        takes_phases = is_around and not (target.is_gpu or target.no_fusion)
        for part in clustered(jaxpr, is_transform_or_phase if takes_phases else is_transform):
            if isinstance(part, Cluster):
                folded = cluster.fold(part, scope, target, self._dump.subfolder("cluster"))
                decisions += ((decision.traceback, decision) for decision in folded.decisions)
            parts.append(folded if isinstance(part, Cluster) else part)
        return _Analysed(scope, jaxpr, parts, decisions)

    def _finish(self, analysed: _Analysed, whole: Any, parts: Sequence[Emitted]) -> Compiled:
        """Places the data movement that no kernel has absorbed, and puts the decisions in order."""
        for source in (source for part in parts for source in part.gpu_sources):
            self._compile_kernel(source)
        context = analysed.scope.context
        jaxpr, placed = place_movement(opened(whole)[0], context, self._target_in(context))
        pairs = [*analysed.decisions, *((decision.traceback, decision) for decision in placed)]
        tracebacks = [id(eqn.source_info.traceback) for eqn in analysed.jaxpr.eqns]
        ranks = {key: rank for rank, key in enumerate(dict.fromkeys(tracebacks))}
        pairs.sort(key=lambda pair: ranks.get(id(pair[0]), len(ranks)))
        kernels = (decision for part in parts for decision in part.decisions)
        return Compiled(reclosed(jaxpr, whole), [*(decision for _, decision in pairs), *kernels])

    def _compile_inside(self, eqn: JaxprEqn, contexts: list[Any], scope: Scope) -> list[Decision]:
        """Replaces the equation's bodies by compiled ones, and returns the decisions in them."""
        traceback = eqn.source_info.traceback
        if not (bodies := bodies_of(eqn)):
            reason = f"it is inside the primitive {eqn.primitive.name}, which jaxops does not enter"
            hidden = filter(is_transform, nested_equations(eqn.params.values()))
            return [cluster.refusal(x, reason)._replace(traceback=traceback) for x in hidden]
        is_scan = eqn.primitive.name == "scan"
        if is_scan and (found := self._unroll(eqn, bodies[0], contexts[0], scope)):
            return found
        decisions: list[Decision] = []
        for i, (body, context) in enumerate(zip(bodies, contexts, strict=True)):
            if body.jaxpr:
                compiled = self.compile(body.jaxpr, context)
                bodies[i] = body._replace(jaxpr=compiled.jaxpr)
                decisions += (x.repeated(trip_count(eqn)) for x in compiled.decisions)
        params = with_bodies(eqn, bodies)
        if mark_of(eqn):
            params["name"] = parsed(params["name"])[1]  # Unmarked, it is not compiled again.
        scope.graph.replace(eqn, params=params)
        if is_library_call(eqn):
            return [decision._replace(traceback=traceback) for decision in decisions]
        return decisions

    def _unroll(self, scan: JaxprEqn, body: Body, context: Context, scope: Scope) -> list[Decision]:
        """Unrolls the scan if that pays, and returns the decisions in its body if it did."""
        analysed = self._analysed(body.jaxpr, context)
        if not (found := loops.unrolled(scan, analysed.jaxpr, analysed.parts)):
            return []
        count, jaxpr, emitted = found
        remark = f"; the loop runs {count} iterations at a time"
        decisions = [
            x._replace(reason=x.reason + remark) if x.action == "fused" else x
            for x in emitted.decisions
        ]
        parts = [emitted._replace(decisions=decisions)]
        compiled = self._finish(analysed, reclosed(jaxpr, body.jaxpr), parts)
        rest = self.compile(body.jaxpr, context).jaxpr if scan.params["length"] % count else None
        run = functools.partial(loops.run_unrolled, scan, count, compiled.jaxpr, rest)
        scope.graph.replace_by_call(scan, run, scan.invars)
        return [x.repeated(trip_count(scan) // count) for x in compiled.decisions]


def _may_inline(eqn: JaxprEqn) -> bool:
    """Whether a call may be inlined. No derivative is to come, so custom rules no longer matter."""
    if eqn.primitive.name == "jit" or eqn.primitive.name not in CALLS:
        return is_jit(eqn)
    if is_polar_form(eqn) and debugging.is_enabled("simplify_equations"):
        return False
    # Inlining a recomputation would let it be merged with the computation that it repeats.
    is_recomputed = eqn.params.get("differentiated")
    return not (is_recomputed or eqn.ctx.xla_metadata or versions.is_placed_elsewhere(eqn.ctx))


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Pauses the garbage collector, whose full collections would double the time to compile."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()
