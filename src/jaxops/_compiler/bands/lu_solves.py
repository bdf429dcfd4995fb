"""Finds the matrix behind `lu_solve`, also where a loop is given only its factors.

With pivoting, the dense factors of a band are not bands themselves. So the solve is matched as a
whole: a permutation of the rows, and then the two triangles of one factorisation.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import JaxprEqn, Literal, jaxpr_as_fun

from jaxops._compiler.bands import costs
from jaxops._compiler.bands.analysis import Analysis
from jaxops._compiler.bands.calls import Call, traced_in
from jaxops._compiler.bands.entries import Indexing
from jaxops._compiler.bands.matrix import Matrix, Term
from jaxops._compiler.bands.systems import last_axes
from jaxops._compiler.bands.views import axis_sources
from jaxops._compiler.frontend.jaxpr_graph import JaxprGraph

_OPTIONS = ("left_side", "lower", "unit_diagonal", "transpose_a", "conjugate_a")
_WITH_L, _WITH_U = (True, True, True, False, False), (True, False, False, False, False)


def _factorisation(graph: JaxprGraph, factors: Any) -> JaxprEqn | None:
    lu = graph.made_by(factors, "lu")
    return lu if lu and lu.outvars[0] is factors and factors.aval.ndim == 2 else None


def ending_at(graph: JaxprGraph, last: JaxprEqn) -> tuple[Matrix, Term] | None:
    """Returns the matrix and the right-hand sides, if the triangular solve ends an `lu_solve`."""
    factors, x = last.invars
    if not (lu := _factorisation(graph, factors)):
        return None
    while (reshape := graph.made_by(x, "reshape")) and reshape.params["dimensions"] is None:
        x = reshape.invars[0]
    first = graph.made_by(x, "triangular_solve")
    if not first or first.invars[0] is not factors or x.aval.shape != last.invars[1].aval.shape:
        return None
    if [tuple(map(eqn.params.get, _OPTIONS)) for eqn in (first, last)] != [_WITH_L, _WITH_U]:
        return None
    sides = _unpermuted(graph, lu, first.invars[1], 0)
    return (last_axes(lu.invars[0]), sides) if sides else None


def _unpermuted(graph: JaxprGraph, lu: JaxprEqn, x: Any, axis: int) -> Term | None:
    """Returns `x` as it would be without the permutation of `lu`, which it has along `axis`."""
    if not (eqn := graph.producer(x)):
        return None
    if eqn.primitive is not lax.gather_p:
        source = sources[axis] if (sources := axis_sources(eqn)) else None
        inner = None if source is None else _unpermuted(graph, lu, eqn.invars[0], source)
        return inner and Term(lambda y: eqn.primitive.bind(y, **eqn.params), [inner])
    (whole, indices), indexing = eqn.invars, Indexing.of(eqn)
    if not indexing or indexing.index_axes != [axis] or not _is_permutation(graph, lu, indices):
        return None
    (source,) = indexing.indexed
    is_whole = source not in indexing.windows and indexing.takes_whole(whole, [source])
    if not is_whole or whole.aval.size != x.aval.size:
        return None
    return Term(lambda y: jnp.moveaxis(y, source, axis), [whole])


def _is_permutation(graph: JaxprGraph, lu: JaxprEqn, indices: Any) -> bool:
    column = graph.made_by(indices, "broadcast_in_dim")
    if not column or indices.aval.shape != (*lu.outvars[2].aval.shape, 1):
        return False
    (x,) = column.invars
    # Indexing wraps negative indices around, of which a permutation has none.
    if (wrap := graph.made_by(x, "select_n")) and (test := graph.made_by(wrap.invars[0], "lt")):
        tested, bound = test.invars
        if tested is wrap.invars[1] and isinstance(bound, Literal) and bound.val == 0:
            x = tested
    from_pivots = graph.made_by(x, "lu_pivots_to_permutation")
    return from_pivots.invars[0] is lu.outvars[1] if from_pivots else x is lu.outvars[2]


def with_matrices(analysis: Analysis, call: Call) -> tuple[Call, set[int]]:
    """Returns a call that takes bands in place of their factors, and the positions of those.

    Its body factorises them again, so it is of use only once the rules have rewritten all that.
    """
    constants, graph = call.operands[: call.carries.start], analysis.graph
    factorised = {
        i: lu
        for i, x in enumerate(constants)
        if (lu := _factorisation(graph, x))
        and costs.is_narrow(m := last_axes(lu.invars[0]), analysis.support(m))
    }

    def body(*values: jax.Array) -> Any:
        made: dict[int, jax.Array] = {}
        for i, lu in factorised.items():
            made.update(zip(map(id, lu.outvars), lax.linalg.lu(values[i]), strict=True))
        given = (made.get(id(x), value) for x, value in zip(constants, values, strict=False))
        return jaxpr_as_fun(call.body)(*given, *values[len(constants) :])

    if not factorised:
        return call, set()
    operands = [
        factorised[i].invars[0] if i in factorised else x for i, x in enumerate(call.operands)
    ]
    new_body = traced_in(call, body, call.body.in_avals)
    return dataclasses.replace(call, body=new_body, operands=operands), set(factorised)
