"""Packs the bands that enter or leave a loop or a call, and unpacks them on the other side.

The body is then rewritten by itself, which cancels the packing where its rules apply. A band stays
packed only if that leaves no dense copy of it in the body.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn, Var, jaxpr_as_fun

from jaxops._compiler.bands import elementwise, lu_solves, packing
from jaxops._compiler.bands.calls import Call, traced_in
from jaxops._compiler.bands.crossings import Crossing, crossings_of
from jaxops._compiler.bands.hoisting import hoisted
from jaxops._compiler.bands.matrix import Matrix, Term, matrices_in
from jaxops._compiler.bands.rules import Round
from jaxops._compiler.decisions import BANDED, Decision
from jaxops._compiler.frontend.bodies import count_carries, trip_count
from jaxops._compiler.frontend.jaxpr_graph import JaxprGraph, is_jit

Rewrite = Callable[[Any], tuple[Any, Sequence[Decision]]]
Crossings = Mapping[int, Crossing]

_CHEAP = {*elementwise.NAMES, "iota", "broadcast_in_dim", "transpose"}
_MAX_COPIED_EQUATIONS = 32


def pack_at_boundary(round_: Round, eqn: JaxprEqn, rewrite: Rewrite) -> None:
    call = Call.of(eqn)
    if not call or not any(any(matrices_in(x)) for x in (*call.operands, *eqn.outvars)):
        return
    unfactorised, matrices = lu_solves.with_matrices(round_.analysis, call)
    if not (matrices and _pack(round_, unfactorised, rewrite, matrices)):
        _pack(round_, call, rewrite, set())


def _pack(round_: Round, call: Call, rewrite: Rewrite, required: set[int]) -> bool:
    """Replaces the call, if some bands can stay packed and the inputs `required` are among them."""
    inputs, results = crossings_of(round_.analysis, call)
    while (inputs or results) and required <= set(inputs):
        body, decisions = rewrite(_with_packing(round_, call, inputs, results))
        kept = _without_dense_ones(body.jaxpr, call, inputs, results)
        if kept == (inputs, results):
            round_.replace(call.eqn, _new_call(round_, call, body, inputs, results))
            accepted = (x for x in decisions if x.action == BANDED)
            round_.decisions += (x.repeated(trip_count(call.eqn)) for x in accepted)
            return True
        inputs, results = kept
    return False


def _closed_form(graph: JaxprGraph, x: Any) -> Term | None:
    """Returns a term for a large value that is made of indices and literals alone, like a mask."""
    terms: dict[Var, Term] = {}

    def term_of(y: Any) -> Term | None:
        if not isinstance(y, Var):
            return Term(lambda: np.asarray(y.val, y.aval.dtype))
        eqn, has_room = graph.producer(y), len(terms) < _MAX_COPIED_EQUATIONS
        if y not in terms and eqn and eqn.primitive.name in _CHEAP and has_room:
            terms[y] = term = Term(functools.partial(eqn.primitive.bind, **eqn.params))
            term.operands = list(map(term_of, eqn.invars))
        return terms.get(y)

    whole = term_of(x)
    return whole if whole and not whole.atoms() else None


def _mask_at(round_: Round, call: Call, position: int) -> Term | None:
    """Returns the closed form of an input of the body, if that is a large value which has one."""
    x = call.operands[position]
    if position in call.carries or not any(matrices_in(x)) or not round_.analysis.constants(x):
        return None
    if not call.sliced_axes(position):
        return _closed_form(round_.graph, x)
    # The forward loop of a gradient stacks the masks that the backward loop needs.
    if not (forward := round_.graph.producer(x)) or forward.primitive is not lax.scan_p:
        return None
    index = forward.outvars.index(x)
    inside = JaxprGraph(forward.params["jaxpr"].jaxpr, is_jit)
    is_stacked = index >= count_carries(forward)
    return _closed_form(inside, inside.to_jaxpr().outvars[index]) if is_stacked else None


def _with_packing(round_: Round, call: Call, inputs: Crossings, results: Crossings) -> Any:
    """Returns the body on packed values. It makes its own masks, so that its rules see them."""
    made = [_mask_at(round_, call, i) for i in range(len(call.operands))]

    def whole(position: int, x: jax.Array) -> jax.Array:
        if term := made[position]:
            return term()
        return inputs[position].unpack(x) if position in inputs else x

    def body(*values: jax.Array) -> list[jax.Array]:
        found = jaxpr_as_fun(call.body)(*(whole(i, x) for i, x in enumerate(values)))
        return [results[j].pack(y) if j in results else y for j, y in enumerate(found)]

    types = list(call.body.in_avals)
    for i, crossing in inputs.items():
        shape = packing.packed_shape(types[i], crossing.axes, crossing.layout)
        types[i] = jax.ShapeDtypeStruct(shape, types[i].dtype)
    return traced_in(call, body, types)


def _without_dense_ones(
    body: Any, call: Call, inputs: Crossings, results: Crossings
) -> tuple[dict[int, Crossing], dict[int, Crossing]]:
    """Drops the inputs that the body still unpacks, and the results that it still gathers."""
    unpacked = {x for eqn in body.eqns if eqn.primitive is packing.unpack_p for x in eqn.invars}
    gathered = {x for eqn in body.eqns if eqn.primitive is packing.pack_p for x in eqn.outvars}
    kept = {i: x for i, x in inputs.items() if body.invars[i] not in unpacked}

    def stays(j: int) -> bool:
        if j < len(call.carries):
            return call.carries[j] in kept
        return not (isinstance(body.outvars[j], Var) and body.outvars[j] in gathered)

    return kept, {j: x for j, x in results.items() if stays(j)}


def _new_call(round_: Round, call: Call, body: Any, inputs: Crossings, results: Crossings) -> Term:
    operands, count = list(call.operands), len(call.condition_operands)
    for i, crossing in inputs.items():
        m = Matrix.of(operands[i], *crossing.axes_in(call.sliced_axes(i)))
        operands[i] = round_.analysis.packed(m, crossing.layout)

    def run(*values: jax.Array) -> list[jax.Array]:
        rest = hoisted(body, values[count : count + call.carries.start])
        found = enumerate(call.run(rest, values[count:], values[:count]))
        return [results[j].unpack(y, call.stacked_axes(j)) if j in results else y for j, y in found]

    return Term(run, [*call.condition_operands, *operands])
