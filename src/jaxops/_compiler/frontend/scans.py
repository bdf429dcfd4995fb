"""Makes a scan index its large stacks itself, so that kernels can reach their slices in place.

JAX lowers a scan in the same way, but only after the compiler has seen its body.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn, jaxpr_as_fun

from jaxops._compiler.frontend.bodies import bodies_of, nested_equations
from jaxops._compiler.frontend.clustering import is_transform
from jaxops._compiler.frontend.jaxpr_graph import JaxprGraph, is_plain
from jaxops._compiler.schedule import costs
from jaxops._compiler.target import Target


def index_stacks(graph: JaxprGraph, target: Target) -> None:
    for eqn in () if target.no_fusion else graph.equations():
        if eqn.primitive.name == "scan" and eqn in graph and _may_gain(eqn):
            graph.replace_by_call(eqn, functools.partial(_indexing_scan, eqn), eqn.invars)


def _is_large(stack: Any) -> bool:
    return stack.size // stack.shape[0] * stack.dtype.itemsize >= costs.MIN_SLICE_BYTES


def _may_gain(scan: JaxprEqn) -> bool:
    bodies = bodies_of(scan)
    if not bodies or scan.effects or not all(is_plain(x.aval) for x in scan.invars + scan.outvars):
        return False
    carries, length = bodies[0].carries, scan.params["length"]
    stacks = (*scan.invars[carries.stop :], *scan.outvars[len(carries) :])
    has_large = any(_is_large(x.aval) for x in stacks) and 1 < length < 2**31
    return has_large and any(map(is_transform, nested_equations([bodies[0].jaxpr])))


def _copied(x: jax.Array) -> jax.Array:
    """Returns a carry as a step of its own, which a kernel can then store in a stack."""
    return lax.integer_pow_p.bind(x, y=1) if x.dtype.kind in "fc" else x


def _indexing_scan(scan: JaxprEqn, *operands: jax.Array) -> Sequence[jax.Array]:
    """Carries an index and the large stacks of results. The scan still slices the small ones."""
    (body,), length, reverse = bodies_of(scan), scan.params["length"], scan.params["reverse"]
    carries, xs = body.carries, operands[body.carries.stop :]
    types = [y.aval for y in scan.outvars[len(carries) :]]
    stacks = {i: lax.empty(y.shape, y.dtype) for i, y in enumerate(types) if _is_large(y)}
    inner = body.jaxpr.jaxpr
    taken = inner.invars[carries.start : carries.stop]
    given, sliced = inner.outvars[: len(carries)], inner.outvars[len(carries) :]
    stacked = [sliced[i] for i in stacks]

    def step(state: Any, small: list[Any]) -> Any:
        index, carry, stacks = state
        slices = (
            lax.dynamic_index_in_dim(x, index, 0, False, allow_negative_indices=False)
            if own is None
            else own
            for x, own in zip(xs, small, strict=True)
        )
        carry = [_copied(x) if var in stacked else x for x, var in zip(carry, taken, strict=True)]
        results = jaxpr_as_fun(body.jaxpr)(*operands[: carries.start], *carry, *slices)
        ys = dict(enumerate(results[len(carries) :]))
        ys |= {i: _copied(ys[i]) for i in stacks if sliced[i] in given}
        stacks = {
            i: lax.dynamic_update_index_in_dim(y, ys.pop(i), index, 0, allow_negative_indices=False)
            for i, y in stacks.items()
        }
        return (index + np.int32(-1 if reverse else 1), results[: len(carries)], stacks), ys

    first = (
        np.int32(length - 1 if reverse else 0),
        [*operands[carries.start : carries.stop]],
        stacks,
    )
    small = [None if _is_large(x) else x for x in xs]
    (_, carry, stacks), ys = lax.scan(step, first, small, length, reverse, scan.params["unroll"])
    return [*carry, *((stacks | ys)[i] for i in range(len(types)))]
