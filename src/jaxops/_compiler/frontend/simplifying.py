"""Replaces equations that JAX writes in a long or awkward form by simpler ones."""

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import JaxprEqn, Primitive
from jax.interpreters import mlir

from jaxops._compiler.frontend.context import Scope
from jaxops._compiler.frontend.jaxpr_graph import is_nonempty, is_plain
from jaxops._compiler.target import Target
from jaxops._core import versions


def simplify_equations(scope: Scope, target: Target) -> None:
    for eqn in scope.graph.equations():
        if eqn not in scope.graph:
            continue
        if is_polar_form(eqn):
            scope.graph.replace_by_call(eqn, _polar_form, eqn.invars)
        elif eqn.primitive.name == "concatenate" and is_plain(eqn.outvars[0].aval):
            # `jnp.pad` joins empty arrays on, which would end a cluster.
            parts = [x for x in eqn.invars if is_nonempty(x.aval)]
            if len(parts) < len(eqn.invars):
                scope.graph.replace(eqn, invars=parts)


def is_polar_form(eqn: JaxprEqn) -> bool:
    """Whether the equation gives a point's distance from the origin, and its direction."""
    if not versions.is_hypot_with_direction(eqn):
        return False
    types = {(x.aval.shape, x.aval.dtype.name) for x in (*eqn.invars, *eqn.outvars)}
    is_uniform = len(types) == 1 and types.pop()[1] in ("float32", "float64")
    return is_uniform and is_plain(eqn.outvars[0].aval)


def _polar_form(x: jax.Array, y: jax.Array) -> tuple[jax.Array, ...]:
    z = lax.complex(x, y)
    return abs(z), direction_p.bind(z, part=0), direction_p.bind(z, part=1)


def _direction(z: jax.Array, *, part: int) -> jax.Array:
    """Returns the real or the imaginary part of `z / abs(z)`, also where `abs(z)` overflows."""
    own, other = (z.imag, z.real) if part else (z.real, z.imag)
    scale = jnp.where(lax.max(abs(own), abs(other)) > 1, 0.25, 1).astype(own.dtype)
    quotient = own * scale / abs(lax.complex(z.real * scale, z.imag * scale))
    return jnp.where(jnp.isinf(own) & jnp.isfinite(other), lax.sign(own), quotient)


# One node for the direction lets a later pass cancel it against the distance.
direction_p = Primitive("jaxops_direction")
direction_p.def_abstract_eval(lambda z, part: z.update(dtype=jnp.finfo(z.dtype).dtype))
mlir.register_lowering(direction_p, mlir.lower_fun(_direction, multiple_results=False))
