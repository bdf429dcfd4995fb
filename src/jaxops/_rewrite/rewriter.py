"""Runs the rules over a jaxpr, and over every jaxpr inside it."""

import gc
from collections.abc import Iterator, Sequence
from typing import Any

from jax.extend import linear_util
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn

from jaxops._core import versions
from jaxops._rewrite.bodies import Body, bodies_of, opened, with_bodies
from jaxops._rewrite.clustering import clustered, with_loops_held
from jaxops._rewrite.constants import Constants, is_small, may_index
from jaxops._rewrite.convolutions import rewrite_convolutions
from jaxops._rewrite.graph import Graph, is_library_code
from jaxops._rewrite.movement import place_movement
from jaxops._rewrite.report import Note
from jaxops._rewrite.transforms import rewrite_transforms

# They trace a custom_jvp's rule or a custom_vjp's forward function, once a derivative is asked for.
_RULE_TRACERS = ("jvp_jaxpr_fun", "fwd_jaxpr_thunk")


class Rewriter:
    def __init__(self, large_convolutions: bool, fuses: bool = True) -> None:
        self._large_convolutions, self._fuses = large_convolutions, fuses
        # A body that is called many times stays one body, so that it is compiled once.
        self._rewritten: dict[Any, tuple[Any, list[Note]]] = {}

    def rewrite_program(self, program: ClosedJaxpr) -> tuple[ClosedJaxpr, list[Note]]:
        # The many small objects made here would start full collections, which double the time.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return self._rewrite(program, (), is_program=True)
        finally:
            if was_collecting:
                gc.enable()

    def _rewrite(
        self, whole: Any, known: Sequence[Any], is_program: bool, carries: range = range(0)
    ) -> tuple[Any, list[Note]]:
        """`whole` is an open or closed jaxpr, and `known` has the values of its first inputs."""
        jaxpr, consts = opened(whole)
        is_wrapper = is_program and [eqn.primitive.name for eqn in jaxpr.eqns] in (
            ["jit"],
            ["shard_map"],
        )
        graph = Graph(jaxpr, inlines=not is_wrapper)
        constants = Constants(jaxpr, [*consts, *known], graph.producer)
        for eqn in graph.equations():
            self._rewrite_inside(eqn, graph, constants, is_program=is_wrapper)
        rewrite_transforms(graph, constants)
        rewrite_convolutions(graph, self._large_convolutions)
        place_movement(graph, set(jaxpr.invars if is_program else ()), is_program)
        rewritten, notes = graph.to_jaxpr(), graph.notes()
        carried = [jaxpr.invars[i] for i in carries]
        clusters: list[Note] = []
        if self._fuses:
            rewritten, notes = with_loops_held(rewritten, notes)
            rewritten, clusters = clustered(rewritten, carried, constants)
        if not graph.is_edited and not clusters:
            return whole, notes
        notes += clusters
        return rewritten if whole is jaxpr else ClosedJaxpr(rewritten, consts), notes

    def _rewrite_inside(
        self, eqn: JaxprEqn, graph: Graph, constants: Constants, is_program: bool
    ) -> None:
        traceback = eqn.source_info.traceback
        if site := eqn.params.get("site") if eqn.primitive.name == "jaxops_site" else None:
            graph.note(eqn, Note(traceback, site.operation, eqn.invars[0].aval, "xla", site=site))
        if not (bodies := bodies_of(eqn)):
            name, params = versions.name_and_parameters(eqn)
            reason = f"it is inside {name}, which jaxops does not enter"
            for x in _fft_operands(tuple(params.values())):
                graph.note(eqn, Note(traceback, "fft", x.aval, "xla", reason))
            return
        rewritten = []
        for body in bodies:
            jaxpr, notes = self._rewrite_body(body, constants, is_program)
            rewritten.append(body._replace(jaxpr=jaxpr))
            is_borrowed = (
                notes and eqn.primitive.name == "jit" and is_library_code(opened(jaxpr)[0])
            )
            for note in notes:
                graph.note(eqn, note._replace(traceback=traceback) if is_borrowed else note)
        if any(new.jaxpr is not old.jaxpr for new, old in zip(rewritten, bodies, strict=True)):
            params = with_bodies(eqn, rewritten)
            for name in set(_RULE_TRACERS) & set(params):
                params[name] = self._rewriting(params[name])
            graph.replace(eqn, params=params)

    def _rewrite_body(
        self, body: Body, constants: Constants, is_program: bool
    ) -> tuple[Any, list[Note]]:
        if body.jaxpr is None:
            return None, []
        inputs = opened(body.jaxpr)[0].invars
        small = [
            x if is_small(y) or may_index(y) else None
            for x, y in zip(body.operands, inputs, strict=False)
        ]
        known = constants.entering(body._replace(operands=small))
        key = (
            body.jaxpr,
            is_program,
            body.carries,
            *(x if x is None else (x.shape, x.tobytes()) for x in known),
        )
        if key not in self._rewritten:
            self._rewritten[key] = self._rewrite(body.jaxpr, known, is_program, body.carries)
        return self._rewritten[key]

    def _rewriting(self, tracer: linear_util.WrappedFun) -> linear_util.WrappedFun:
        """The user's rule stays, and is rewritten in turn when JAX asks for it."""

        def trace(*zeros: bool) -> tuple[Any, ...]:
            jaxpr, consts, *rest = tracer.call_wrapped(*zeros)
            known = [] if opened(jaxpr)[1] else consts
            rewriter = Rewriter(self._large_convolutions, fuses=False)
            return rewriter._rewrite(jaxpr, known, is_program=False)[0], consts, *rest

        return linear_util.wrap_init(trace, debug_info=tracer.debug_info)


def _fft_operands(parameter: Any) -> Iterator[Any]:
    if isinstance(parameter, tuple):
        for item in parameter:
            yield from _fft_operands(item)
    elif isinstance(parameter, Jaxpr | ClosedJaxpr):
        for eqn in opened(parameter)[0].eqns:
            yield from eqn.invars if eqn.primitive.name == "fft" else ()
            yield from _fft_operands(tuple(versions.name_and_parameters(eqn)[1].values()))
