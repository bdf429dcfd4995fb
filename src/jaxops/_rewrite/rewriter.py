"""Runs the rules over a jaxpr that is about to be lowered, and over every jaxpr inside it."""

import contextlib
import functools
import gc
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from jax.extend.core import JaxprEqn

from jaxops._core import versions
from jaxops._core.lowering import standard_promotion
from jaxops._core.marks import mark_of, parsed
from jaxops._rewrite import loops
from jaxops._rewrite.bodies import (
    CALLS,
    Body,
    bodies_of,
    nested_equations,
    opened,
    reclosed,
    with_bodies,
)
from jaxops._rewrite.clustering import Cluster, clustered
from jaxops._rewrite.constants import Constants
from jaxops._rewrite.context import Context, Scope
from jaxops._rewrite.convolutions import rewrite_convolutions
from jaxops._rewrite.graph import Graph, is_jit, is_library_call
from jaxops._rewrite.masks import select_by_masks
from jaxops._rewrite.movement import place_movement
from jaxops._rewrite.notes import Note
from jaxops._rewrite.setting import Setting
from jaxops._rewrite.transforms import rewrite_transforms


class _Planned:
    """An open or closed jaxpr whose clusters have their plans, but are not kernels yet."""

    def __init__(
        self, unfused: Any, parts: Sequence[Cluster | JaxprEqn], notes: Sequence[Note]
    ) -> None:
        self.unfused, self.parts, self.notes_before_fusion = unfused, parts, notes
        self.clusters = [part for part in parts if isinstance(part, Cluster)]
        self.calls = [call for cluster in self.clusters for call in cluster.calls.values()]
        self.kernel_notes = [note for cluster in self.clusters for note in cluster.notes()]
        self.notes = [*notes, *self.kernel_notes]

    @functools.cached_property
    def fused(self) -> Any:
        if not self.calls:
            return self.unfused
        jaxpr = opened(self.unfused)[0]
        parts = (x.equations() if isinstance(x, Cluster) else [x] for x in self.parts)
        equations = [eqn for part in parts for eqn in part]
        return reclosed(jaxpr.replace(eqns=equations, debug_info=jaxpr.debug_info), self.unfused)


class Rewriter:
    def __init__(self, setting: Setting, compile_kernel: Callable[[str], None]) -> None:
        """`compile_kernel` is given the source of each GPU kernel as soon as that is settled."""
        self._setting, self._compile_kernel = setting, compile_kernel
        # A body that is called many times stays one body, so that it is compiled once.
        self._planned: dict[tuple[Any, Context], _Planned] = {}
        self._sources: set[str] = set()

    def rewrite(self, program: Any, context: Context) -> tuple[Any, Sequence[Note]]:
        """Takes a closed jaxpr, and returns one with the notes on what was done."""
        with _collector_paused(), standard_promotion():
            planned = self._plan(program, context)
            return self._emit(planned), planned.notes

    def _emit(self, planned: _Planned) -> Any:
        for call in planned.calls:
            if call.gpu_source and call.gpu_source not in self._sources:
                self._sources.add(call.gpu_source)
                self._compile_kernel(call.gpu_source)
        return planned.fused

    def _plan(self, whole: Any, context: Context) -> _Planned:
        if (whole, context) in self._planned:
            return self._planned[whole, context]
        scope, setting = Scope(whole, context, _may_inline), self._setting
        graph = scope.graph
        select_by_masks(graph, scope.masks)
        # Constants are followed through the bodies as those were written.
        contexts = {
            eqn: [scope.context_of(eqn, body) if body.jaxpr else None for body in bodies_of(eqn)]
            for eqn in graph.equations()
        }
        rewrite_transforms(graph, scope.constants, setting)
        rewrite_convolutions(graph, setting, context.large_convolutions)
        place_movement(graph, setting, scope.in_memory, context.stores_results)
        for eqn, inner in contexts.items():
            if eqn in graph:
                self._rewrite_inside(eqn, inner, graph)
        jaxpr = graph.to_jaxpr()
        parts = clustered(jaxpr, context, scope.constants, setting)
        self._planned[whole, context] = _Planned(reclosed(jaxpr, whole), parts, graph.notes())
        return self._planned[whole, context]

    def _rewrite_inside(self, eqn: JaxprEqn, contexts: Sequence[Any], graph: Graph) -> None:
        traceback = eqn.source_info.traceback
        if not (bodies := bodies_of(eqn)):
            reason = f"it is inside {eqn.primitive.name}, which jaxops does not enter"
            for inner in nested_equations(eqn.params.values()):
                if inner.primitive.name == "fft":
                    graph.note(eqn, Note(traceback, "fft", inner.invars[0].aval, "xla", reason))
            return
        if eqn.primitive.name == "scan" and self._unroll(eqn, bodies[0], contexts[0], graph):
            return
        for i, (body, context) in enumerate(zip(bodies, contexts, strict=True)):
            if body.jaxpr:
                planned = self._plan(body.jaxpr, context)
                bodies[i] = body._replace(jaxpr=self._emit(planned))
                is_borrowed = is_library_call(eqn)
                for note in planned.notes:
                    graph.note(eqn, note._replace(traceback=traceback) if is_borrowed else note)
        params = with_bodies(eqn, bodies)
        if mark_of(eqn):
            params["name"] = parsed(params["name"])[1]  # So that it is not rewritten again.
        graph.replace(eqn, params=params)

    def _unroll(self, scan: JaxprEqn, body: Body, context: Context, graph: Graph) -> bool:
        """Returns whether it did, which is only if that saves kernels."""
        single = self._plan(body.jaxpr, context)
        if (count := loops.iterations_to_try(scan, single.parts)) == 1:
            return False
        repeated = loops.unrolled_body(scan, opened(single.unfused)[0], count)
        constants = Constants(repeated, context.constants[: body.carries.start])
        parts = clustered(repeated.jaxpr, context, constants, self._setting)
        unrolled = _Planned(repeated, parts, ())
        if not 0 < len(unrolled.calls) < count * len(single.calls):
            return False
        remark = f"; the loop runs {count} iterations at a time"
        for note in single.notes_before_fusion:
            graph.note(scan, note)
        for note in unrolled.kernel_notes:
            graph.note(scan, note._replace(reason=note.reason + remark))
        rest = self._emit(single) if scan.params["length"] % count else None
        run = functools.partial(loops.run_unrolled, scan, count, self._emit(unrolled), rest)
        graph.replace_by_call(scan, run, scan.invars)
        return True


def _may_inline(eqn: JaxprEqn) -> bool:
    """No derivative will be asked for any more, so a call with rules of its own is just a call."""
    if eqn.primitive.name == "jit" or eqn.primitive.name not in CALLS:
        return is_jit(eqn)
    # Inlining a recomputation would let it be merged with the computation that it repeats.
    is_recomputed = eqn.params.get("differentiated")
    return not (is_recomputed or eqn.ctx.xla_metadata or versions.is_placed_elsewhere(eqn))


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """The many small objects made here would start full collections, which double the time."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()
