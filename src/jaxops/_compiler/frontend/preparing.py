"""The few edits that are made when a function is traced, ahead of any outer `grad`.

An outer `grad` splits a marked call in two, which are lowered apart. Whatever the forward half
computes then reaches the backward half as plain data, even if it is a constant or a mask. These
edits keep that knowledge. Their equations are JAX's own, so other transformations see no change.
"""

import functools
from typing import Any

import jax
from jax.extend.core import Jaxpr, JaxprEqn, Var

from jaxops._compiler import debugging
from jaxops._compiler.frontend.bodies import (
    bodies_of,
    nested_equations,
    opened,
    reclosed,
    with_bodies,
)
from jaxops._compiler.frontend.clustering import is_transform
from jaxops._compiler.frontend.context import Context, Scope
from jaxops._compiler.frontend.cosines import Match, find_cosine_transform
from jaxops._compiler.frontend.jaxpr_graph import is_jit, is_norm, is_sized, jaxpr_of
from jaxops._compiler.frontend.masks import select_by_masks
from jaxops._core import versions


def prepared(program: Any) -> Any:
    """Returns the closed jaxpr with those edits."""
    if "all" in debugging.disabled() or not any(map(is_transform, nested_equations([program]))):
        return program

    @functools.cache
    def prepare(whole: Any, context: Context) -> Any:
        scope = Scope(whole, context, is_jit, _may_be_checked, is_final=False)
        graph = scope.graph
        select_by_masks(graph, scope.masks)
        for eqn in graph.equations():
            old = bodies_of(eqn)
            new = [
                x._replace(jaxpr=x.jaxpr and prepare(x.jaxpr, scope.context_of(eqn, x)))
                for x in old
            ]
            if any(x.jaxpr is not y.jaxpr for x, y in zip(new, old, strict=True)):
                graph.replace(eqn, params=with_bodies(eqn, new))
        for eqn in graph.equations() if debugging.is_enabled("recognise_cosines") else ():
            if match := eqn in graph and find_cosine_transform(eqn, graph, scope.constants):
                _give_native_derivative(match, scope, opened(whole)[0])
        for eqn in graph.equations():
            _make_scalars_literal(eqn, scope)
        return reclosed(graph.to_jaxpr(), whole) if graph.is_edited else whole

    return prepare(program, Context())


def _may_be_checked(eqn: JaxprEqn) -> bool:
    """Whether to keep an unused equation, which `checkify` would still check.

    The unused equations of a cosine transform are dropped, since they would spoil its match.
    """
    return not versions.is_from_jaxs_cosines(eqn)


def _make_scalars_literal(eqn: JaxprEqn, scope: Scope) -> None:
    """Makes a literal of a norm or a padding value, which JAX then copies into a derivative."""
    if not (is_norm(eqn) or eqn.primitive.name == "pad") or eqn not in scope.graph:
        return
    x, scalar = eqn.invars
    if not isinstance(scalar, Var) or scalar.aval.shape or scope.constants(x):
        return
    constant = scope.constants(scalar)
    value = constant and (constant.rounded() if is_norm(eqn) else constant.exact())
    if value is not None and is_sized(x.aval) and not (x.aval.weak_type or x.aval.mat.varying):
        scope.graph.replace_by_call(eqn, lambda x: eqn.primitive.bind(x, value, **eqn.params), [x])


def _give_native_derivative(match: Match, scope: Scope, whole: Jaxpr) -> None:
    """Gives a cosine transform a derivative that stays recognisable without its constants."""
    body = jaxpr_of(match.equations, match.equations[-1].outvars, whole)
    source, native = body.invars.index(match.source), match.native

    @jax.custom_jvp
    def cosine_transform(*operands: jax.Array) -> jax.Array:
        return jax.core.eval_jaxpr(body, (), *operands)[0]

    cosine_transform.defjvp(lambda xs, tangents: (native(xs[source]), native(tangents[source])))
    if not (versions.expands_custom_jvp() or versions.is_under_jet()):
        scope.graph.replace_by_call(match.equations[-1], cosine_transform, body.invars)
