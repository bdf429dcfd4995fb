"""Replaces equations that JAX writes in a long or awkward form by simpler ones."""

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import JaxprEqn, Primitive
from jax.interpreters import mlir

from jaxops._compiler.frontend.context import Scope
from jaxops._compiler.frontend.jaxpr_graph import JaxprGraph, is_nonempty, is_plain, is_sized
from jaxops._compiler.target import Target
from jaxops._core import versions


def simplify_equations(scope: Scope, target: Target | None = None) -> None:
    # The users of an empty array go first, so that it is unused when its own equation is reached.
    for eqn in reversed(scope.graph.equations()):
        if eqn in scope.graph and is_polar_form(eqn):
            scope.graph.replace_by_call(eqn, _polar_form, eqn.invars)
        elif eqn in scope.graph and any(is_plain(x.aval) for x in eqn.outvars):
            _drop_empty_arrays(eqn, scope.graph)


def _drop_empty_arrays(eqn: JaxprEqn, graph: JaxprGraph) -> None:
    """`jnp.pad` joins on empty arrays and its gradient splits them off, which ends a cluster."""
    name, result = eqn.primitive.name, eqn.outvars[0].aval
    if name not in ("concatenate", "reduce_sum", "split"):
        return
    if all(is_nonempty(x.aval) for x in (*eqn.invars, *eqn.outvars)):
        return
    if name == "concatenate":
        graph.replace(eqn, invars=[x for x in eqn.invars if is_nonempty(x.aval)])
    elif name == "reduce_sum":
        graph.replace_by_call(eqn, lambda: [lax.full(result.shape, 0, result.dtype)], [])
    elif not any(graph.users(x) or graph.is_result(x) for x in eqn.outvars if x.aval.size == 0):
        sizes = tuple(size for size in eqn.params["sizes"] if size > 0)
        parts = [x for x in eqn.outvars if x.aval.size > 0]
        graph.replace(eqn, outvars=parts, params=eqn.params | {"sizes": sizes})


def is_polar_form(eqn: JaxprEqn) -> bool:
    """Whether the equation gives a point's distance from the origin, and its direction."""
    if not versions.is_hypot_with_direction(eqn):
        return False
    types = {(x.aval.shape, x.aval.dtype.name) for x in (*eqn.invars, *eqn.outvars)}
    is_uniform = len(types) == 1 and types.pop()[1] in ("float32", "float64")
    return is_uniform and is_sized(eqn.outvars[0].aval)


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
