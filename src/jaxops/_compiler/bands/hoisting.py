"""Moves the banded factorisations that every iteration of a loop would repeat ahead of the loop."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.core import Var

from jaxops._banded import kernels
from jaxops._compiler.frontend.bodies import opened


def hoisted(body: Any, constants: Sequence[jax.Array]) -> Callable[..., Sequence[Any]]:
    """Runs those factorisations, given the body's first inputs. Returns the rest of the body."""
    jaxpr, consts = opened(body)
    known = dict(zip((*jaxpr.constvars, *jaxpr.invars), (*consts, *constants), strict=False))
    invariant, early = set(known), []
    for eqn in jaxpr.eqns:
        if not eqn.effects and all(x in invariant for x in eqn.invars if isinstance(x, Var)):
            invariant.update(eqn.outvars)
            early.append(eqn)
    moved = [
        eqn for eqn in early if eqn.primitive in (kernels.lu.primitive, kernels.cholesky.primitive)
    ]
    factors = [x for eqn in moved for x in eqn.outvars]
    info = jaxpr.debug_info.with_unknown_names()
    ahead = jaxpr.replace(
        constvars=[], invars=list(known), outvars=factors, eqns=early, debug_info=info
    )
    values = jax.core.eval_jaxpr(ahead, (), *known.values()) if moved else []
    rest = jaxpr.replace(
        constvars=[],
        invars=[*factors, *jaxpr.constvars, *jaxpr.invars],
        eqns=[eqn for eqn in jaxpr.eqns if eqn not in moved],
        debug_info=info,
    )
    return lambda *inputs: jax.core.eval_jaxpr(rest, (), *values, *consts, *inputs)
