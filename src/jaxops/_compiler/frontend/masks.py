"""Turns each product with a mask into a selection, as XLA does.

A mask is a boolean array that was cast to numbers. In XLA, ``(k != 0) * (1 / k)`` is therefore zero
where k is, and programs rely on that. A kernel that multiplied would give NaN there.
"""

import functools
from collections.abc import Callable, Collection
from typing import Any

import jax
from jax import lax
from jax.extend.core import JaxprEqn, Var

from jaxops._compiler.frontend.bodies import CALLS, REGION, Body, bodies_of, opened
from jaxops._compiler.frontend.constants import Constants, producers_of
from jaxops._compiler.frontend.jaxpr_graph import JaxprGraph, is_plain, is_sized

# The primitives that XLA sees through, if they keep their operand's size and dtype.
_COPIES = {"reshape", "squeeze", "broadcast_in_dim", "convert_element_type"}
_COPIES |= {"stop_gradient", "copy", "name", "transpose"}
_NEUTRAL_OPERANDS = {"mul": 1, "div": 1, "add": 0, "sub": 0}


class Masks:
    """The masks of one jaxpr, given those among its inputs."""

    def __init__(
        self,
        inputs: Collection[Var],
        producer: Callable[[Var], JaxprEqn | None],
        constants: Constants,
    ) -> None:
        self._inputs, self._producer, self._constants = inputs, producer, constants
        self._origins: dict[Var, Var | bool] = {}

    def __contains__(self, x: Any) -> bool:
        origin = self._origin(x)
        return origin is True or origin in self._inputs

    def entering(self, eqn: JaxprEqn, body: Body) -> frozenset[int]:
        """Returns the positions of the masks among the body's inputs, if XLA will inline it."""
        name = eqn.primitive.name
        is_inlined = (
            name in (*CALLS, REGION)
            or (name == "scan" and eqn.params["length"] == 1)
            or (name == "cond" and self._constants(eqn.invars[0]) is not None)
        )
        operands = body.operands if is_inlined else ()
        return frozenset(i for i, x in enumerate(operands) if x in self)

    def _origin(self, x: Any) -> Var | bool:
        """Returns the input that `x` copies. If there is none, returns whether `x` is a mask."""
        path = []
        while isinstance(x, Var) and x not in self._origins and (eqn := self._producer(x)):
            path.append(x)
            x = self._source(eqn, x)
        origin = self._origins.get(x, x) if isinstance(x, Var) else x is True
        self._origins.update(dict.fromkeys(path, origin))
        return origin

    def _source(self, eqn: JaxprEqn, x: Var) -> Any:
        """Returns the operand that `x` copies. If there is none, returns whether `x` is a mask."""
        name = eqn.primitive.name
        if name in CALLS and self._constants.sees_into(eqn) and (bodies := bodies_of(eqn)):
            jaxpr = opened(bodies[0].jaxpr)[0]
            constants = Constants(bodies[0].jaxpr, is_final=self._constants.is_final)
            inner = Masks((), producers_of(jaxpr).get, constants)
            origin = inner._origin(jaxpr.outvars[eqn.outvars.index(x)])
            operands = dict(zip(jaxpr.invars, eqn.invars, strict=True))
            return operands.get(origin, False) if isinstance(origin, Var) else origin
        if name in _NEUTRAL_OPERANDS:
            commutes = name in ("mul", "add")
            for first, second in (eqn.invars, eqn.invars[::-1])[: 1 + commutes]:
                value = self._constants.exact(second, limit=1)
                if value is not None and (value == _NEUTRAL_OPERANDS[name]).all():
                    return _is_alike(first, x) and first
        if name == "convert_element_type" and eqn.invars[0].aval.dtype == bool:
            return True
        is_copy = name in _COPIES or (name == "integer_pow" and eqn.params["y"] == 1)
        return is_copy and _is_alike(eqn.invars[0], x) and eqn.invars[0]


def _is_alike(x: Any, y: Any) -> bool:
    return (x.aval.size, x.aval.dtype) == (y.aval.size, y.aval.dtype)


def select_by_masks(graph: JaxprGraph, masks: Masks) -> None:
    for eqn in graph.equations():
        if eqn.primitive.name != "mul":
            continue
        (result,), dtypes = eqn.outvars, {x.aval.dtype for x in (*eqn.invars, *eqn.outvars)}
        # No kernel takes any other product, so XLA sees those as they were written.
        if len(dtypes) > 1 or not is_sized(result.aval) or result.aval.dtype.kind in "iu":
            continue
        for mask, x in (eqn.invars, eqn.invars[::-1]):
            if mask.aval.shape == result.aval.shape and mask in masks and result not in masks:
                cast, select = (
                    graph.producer(mask),
                    _selected if is_plain(result.aval) else _on_a_mesh,
                )
                if select is _selected and cast and cast.primitive.name == "convert_element_type":
                    (mask,) = cast.invars
                graph.replace_by_call(eqn, functools.partial(select, result.aval), [mask, x])
                break


def _selected(result: Any, mask: jax.Array, x: jax.Array) -> jax.Array:
    x = lax.broadcast_in_dim(x, result.shape, range(x.ndim))
    zeros = lax.full_like(x, 0) if result.weak_type else lax.full(x.shape, 0, x.dtype)
    return lax.select(mask if mask.dtype == bool else lax.ne(mask, zeros), x, zeros)


def _on_a_mesh(result: Any, mask: jax.Array, x: jax.Array) -> jax.Array:
    """Takes its zeros from the mask, since new ones would not vary as a `shard_map` requires."""
    sharding = result.sharding if result.sharding.mesh.explicit_axes else None
    mask, x = (
        lax.broadcast_in_dim(y, result.shape, range(y.ndim), out_sharding=sharding)
        for y in (mask, x)
    )
    return lax.select(lax.gt(mask.real, -mask.real), x, mask)
