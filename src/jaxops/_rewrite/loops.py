"""Unrolls a scan whose body is one cluster, if an iteration's last kernel can join the next one's.

A split step in two dimensions takes three kernels, and four of them then take nine.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Var

from jaxops._rewrite.bodies import bodies_of
from jaxops._rewrite.clustering import Cluster
from jaxops._rewrite.graph import is_plain

# More would gain little, and take long to compile. Transforms count once for each axis.
_MAX_ITERATIONS, _MAX_TRANSFORMS = 8, 16
_MAX_SHARE_OF_SLICES = 1 / 8  # Of the bytes that a loop carries.


def iterations_to_try(scan: JaxprEqn, parts: Sequence[Cluster | JaxprEqn]) -> int:
    """How many iterations might run at a time, given the parts of the body. 1 rules it out."""
    length, body = scan.params["length"], scan.params["jaxpr"]
    if len(parts) != 1 or not isinstance(cluster := parts[0], Cluster) or not cluster.calls:
        return 1
    if scan.params.get("unroll") != 1 or body.consts or not isinstance(length, int):
        return 1
    if not all(is_plain(x.aval) for x in (*scan.invars, *scan.outvars)):
        return 1
    # Slices are copied to and from their stacks, so they must be small, and none be left over.
    carries, inputs, outputs = bodies_of(scan)[0].carries, body.jaxpr.invars, body.jaxpr.outvars
    slices = (*inputs[carries.stop :], *outputs[len(carries) :])
    if _bytes_of(slices) > _MAX_SHARE_OF_SLICES * _bytes_of(outputs[: len(carries)]):
        return 1
    most = _MAX_TRANSFORMS // sum(kernel.group.transforms for kernel in cluster.calls)
    counts = range(2, min(most, _MAX_ITERATIONS, length) + 1)
    allowed = (n for n in counts if not (slices and length % n))
    return min(allowed, key=lambda n: length // n + length % n, default=1)


def _bytes_of(atoms: Sequence[Any]) -> int:
    return sum(x.aval.size * x.aval.dtype.itemsize for x in atoms)


@jax.enable_x64(True)
def unrolled_body(scan: JaxprEqn, body: Jaxpr, count: int) -> ClosedJaxpr:
    """Repeats the body. The result takes and makes `count` slices at a time."""
    carries = bodies_of(scan)[0].carries
    order = slice(None, None, -1 if scan.params["reverse"] else 1)

    def iterations(*inputs: jax.Array) -> list[jax.Array]:
        carry: Sequence[Any] = inputs[carries.start : carries.stop]
        slices = []
        for i in range(count)[order]:
            own = (lax.index_in_dim(x, i, keepdims=False) for x in inputs[carries.stop :])
            made = jax.core.eval_jaxpr(body, (), *inputs[: carries.start], *carry, *own)
            results = [
                y if isinstance(x, Var) else np.asarray(y, x.aval.dtype)
                for x, y in zip(body.outvars, made, strict=True)
            ]
            carry = results[: len(carries)]
            slices.append(results[len(carries) :])
        return [*carry, *(jnp.stack(ys[order]) for ys in zip(*slices, strict=True))]

    types = [x.aval for x in body.invars]
    types[carries.stop :] = [x.update(shape=(count, *x.shape)) for x in types[carries.stop :]]
    return jax.make_jaxpr(iterations)(*types)


def run_unrolled(
    scan: JaxprEqn, count: int, unrolled: Any, single: Any, *operands: jax.Array
) -> Sequence[jax.Array]:
    """Runs the scan with the `unrolled` body, and any last iterations with the `single` one."""
    carries = bodies_of(scan)[0].carries
    rounds, rest = divmod(scan.params["length"], count)
    slices = [x.reshape(rounds, count, *x.shape[1:]) for x in operands[carries.stop :]]
    params = scan.params | {"jaxpr": unrolled, "length": rounds}
    results = scan.primitive.bind(*operands[: carries.stop], *slices, **params)
    if rest:
        params = scan.params | {"jaxpr": single, "length": rest}
        return scan.primitive.bind(*operands[: carries.start], *results, **params)
    return [*results[: len(carries)], *(lax.collapse(y, 0, 2) for y in results[len(carries) :])]
