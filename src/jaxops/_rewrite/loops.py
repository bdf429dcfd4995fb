"""The primitive that stands for a loop whose body is one cluster, until it is lowered.

If an iteration's last kernel can join the next one's first, several iterations then become one
cluster. A split step in two dimensions takes three kernels, and four of them take nine.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Var

from jaxops._rewrite.bodies import bodies_of
from jaxops._rewrite.cluster import Facts, cluster_p, holder, is_plain, plan_of
from jaxops._rewrite.setting import Setting

# More would gain little, and take long to compile. Transforms count once for each axis.
_MAX_ITERATIONS, _MAX_TRANSFORMS = 8, 16
_MAX_SHARE_OF_SLICES = 1 / 8  # Of the bytes that a loop carries.


class Joined(NamedTuple):
    iterations: int
    body: ClosedJaxpr  # It takes and makes that many slices, and ends in its one cluster.


def only_cluster(eqn: JaxprEqn) -> JaxprEqn | None:
    """Of a scan whose body has nothing else."""
    if eqn.primitive.name != "scan" or eqn.params.get("unroll") != 1 or not bodies_of(eqn):
        return None
    body = eqn.params["jaxpr"]
    if body.consts or [x.primitive for x in body.eqns] != [cluster_p]:
        return None
    is_static = isinstance(eqn.params["length"], int)
    return (
        body.eqns[0]
        if is_static and all(is_plain(x.aval) for x in (*eqn.invars, *eqn.outvars))
        else None
    )


def held(scan: JaxprEqn, whole: Jaxpr) -> JaxprEqn:
    operands = list(dict.fromkeys(x for x in scan.invars if isinstance(x, Var)))
    inner = scan.replace(outvars=[Var(x.aval) for x in scan.outvars])
    debug_info = whole.debug_info.with_unknown_names()
    jaxpr = Jaxpr((), operands, inner.outvars, [inner], debug_info=debug_info)
    params = {"jaxpr": jaxpr, "facts": (Facts(False, None),) * len(operands)}
    source_info = scan.source_info.replace(name_stack=type(scan.source_info.name_stack)())
    return scan.replace(
        primitive=loop_p, invars=[*operands], params=params, source_info=source_info
    )


def joined(scan: JaxprEqn, setting: Setting) -> Joined | None:
    """None unless that saves kernels."""
    if not (cluster := only_cluster(scan)) or isinstance(
        once := plan_of(setting=setting, **cluster.params), str
    ):
        return None
    kernels, length, carries = once[0].kernels, scan.params["length"], bodies_of(scan)[0].carries
    most = _MAX_TRANSFORMS // max(sum(kernel.group.transforms for kernel in kernels), 1)
    # Slices are copied to and from their stacks, so they must be small, and none be left over.
    body = scan.params["jaxpr"].jaxpr
    slices = (*body.invars[carries.stop :], *body.outvars[len(carries) :])
    if _bytes_of(slices) > _MAX_SHARE_OF_SLICES * _bytes_of(body.outvars[: len(carries)]):
        return None
    counts = [
        n for n in range(2, min(most, _MAX_ITERATIONS, length) + 1) if not (slices and length % n)
    ]
    if not kernels or not counts:
        return None
    count = min(counts, key=lambda n: length // n + length % n)
    repeated = _repeated(scan, cluster, count)
    found = plan_of(setting=setting, **repeated.eqns[-1].params)
    if isinstance(found, str) or len(found[0].kernels) >= count * len(kernels):
        return None
    return Joined(count, repeated)


def _bytes_of(atoms: Sequence[Any]) -> int:
    return sum(x.aval.size * x.aval.dtype.itemsize for x in atoms)


@jax.enable_x64(True)
def _repeated(scan: JaxprEqn, cluster: JaxprEqn, count: int) -> ClosedJaxpr:
    body, carries = scan.params["jaxpr"].jaxpr, bodies_of(scan)[0].carries
    order = slice(None, None, -1 if scan.params["reverse"] else 1)

    def iterations(*inputs: jax.Array) -> list[jax.Array]:
        carry, slices = inputs[carries.start : carries.stop], []
        for i in range(count)[order]:
            own = (jax.lax.index_in_dim(x, i, keepdims=False) for x in inputs[carries.stop :])
            values = dict(zip(body.invars, (*inputs[: carries.start], *carry, *own), strict=True))
            made = jax.core.eval_jaxpr(
                cluster.params["jaxpr"], (), *(values[x] for x in cluster.invars)
            )
            values.update(zip(cluster.outvars, made, strict=True))
            results = tuple(
                values[x] if isinstance(x, Var) else x.aval.dtype.type(x.val) for x in body.outvars
            )
            carry = results[: len(carries)]
            slices.append(results[len(carries) :])
        return [*carry, *(jnp.stack(ys[order]) for ys in zip(*slices, strict=True))]

    types = [x.aval for x in body.invars]
    types[carries.stop :] = [x.update(shape=(count, *x.shape)) for x in types[carries.stop :]]
    known = dict(zip(cluster.invars, cluster.params["facts"], strict=True))
    facts = tuple(known.get(x, Facts(False, None)) for x in body.invars)
    jaxpr = jax.make_jaxpr(iterations)(*types).jaxpr
    return jax.make_jaxpr(functools.partial(cluster_p.bind, jaxpr=jaxpr, facts=facts))(*types)


def _run(scan: JaxprEqn, form: Joined, operands: Sequence[Any]) -> Sequence[Any]:
    (count, body), carries = form, bodies_of(scan)[0].carries
    rounds, rest = divmod(scan.params["length"], count)
    slices = [x.reshape(rounds, count, *x.shape[1:]) for x in operands[carries.stop :]]
    params = scan.params | {"jaxpr": body, "length": rounds}
    results = scan.primitive.bind(*operands[: carries.stop], *slices, **params)
    if rest:
        return scan.primitive.bind(
            *operands[: carries.start], *results, **scan.params | {"length": rest}
        )
    return [*results[: len(carries)], *(jax.lax.collapse(y, 0, 2) for y in results[len(carries) :])]


def _form(jaxpr: Jaxpr, facts: Sequence[Facts], setting: Setting) -> Any:
    """Under vmap, other equations may have joined the scan."""

    def run(*operands: jax.Array) -> list[Any]:
        values: dict[Var, Any] = dict(zip(jaxpr.invars, operands, strict=True))
        for eqn in jaxpr.eqns:
            inputs = [values[x] if isinstance(x, Var) else x.val for x in eqn.invars]
            if found := joined(eqn, setting):
                results = _run(eqn, found, inputs)
            else:
                results = eqn.primitive.bind(*inputs, **eqn.params)
            values.update(
                zip(
                    eqn.outvars,
                    results if eqn.primitive.multiple_results else [results],
                    strict=True,
                )
            )
        return [values[x] if isinstance(x, Var) else x.val for x in jaxpr.outvars]

    return run


loop_p = holder("jaxops_loop", _form)
