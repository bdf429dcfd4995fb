"""Works out, in NumPy, the values that depend on no argument: norms, masks, padding, twiddles.

A value keeps a size of 1 along the axes in which it is known not to vary.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn, Literal, Var

from jaxops._rewrite.bodies import Body, bodies_of, count_carries, opened

Constant = np.ndarray | None  # None if the value is not known.

_MAX_STEPS = 60  # Between a constant and its literals. This also bounds the recursion.
_MAX_ELEMENTS = 1 << 24


def _whole(x: np.ndarray, atom: Any) -> np.ndarray:
    return np.broadcast_to(x, atom.aval.shape)


def _broadcast(eqn: JaxprEqn, x: np.ndarray) -> np.ndarray:
    sizes = dict(zip(eqn.params["broadcast_dimensions"], x.shape, strict=True))
    axes = np.argsort(eqn.params["broadcast_dimensions"])
    return x.transpose(axes).reshape([sizes.get(i, 1) for i in range(len(eqn.params["shape"]))])


def _iota(eqn: JaxprEqn) -> np.ndarray:
    shape, axis = eqn.params["shape"], eqn.params["dimension"]
    return np.arange(shape[axis]).reshape([-1 if i == axis else 1 for i in range(len(shape))])


def _update(eqn: JaxprEqn, x: np.ndarray, update: np.ndarray, *starts: np.ndarray) -> np.ndarray:
    result, update = _whole(x, eqn.invars[0]).copy(), _whole(update, eqn.invars[1])
    starts = np.clip(starts, 0, np.subtract(result.shape, update.shape))
    result[tuple(slice(i, i + n) for i, n in zip(starts, update.shape, strict=True))] = update
    return result


def _concatenate(eqn: JaxprEqn, *parts: np.ndarray) -> np.ndarray:
    return np.concatenate(list(map(_whole, parts, eqn.invars)), eqn.params["dimension"])


def _reshape(eqn: JaxprEqn, x: np.ndarray) -> np.ndarray:
    order = eqn.params["dimensions"] or range(x.ndim)
    return _whole(x, eqn.invars[0]).transpose(order).reshape(eqn.params["new_sizes"])


def _convert(eqn: JaxprEqn, x: np.ndarray) -> np.ndarray:
    return x if eqn.params["new_dtype"].kind in "cb" else x.real


# These build their whole result, and the others keep their operands' axes of size 1.
_DENSE: dict[str, Callable[..., Any]] = {
    "iota": _iota,
    "dynamic_update_slice": _update,
    "concatenate": _concatenate,
    "reshape": _reshape,
    "reduce_prod": lambda eqn, x: _whole(x, eqn.invars[0]).prod(eqn.params["axes"]),
}
_LAYOUT: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast,
    "convert_element_type": _convert,
    "transpose": lambda eqn, x: x.transpose(eqn.params["permutation"]),
    "squeeze": lambda eqn, x: x.squeeze(eqn.params["dimensions"]),
}
_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,  # Casting to an integer then truncates, as XLA does.
    "neg": np.negative,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "conj": np.conj,
    "real": np.real,
    "imag": np.imag,
    "complex": lambda real, imag: real + 1j * imag,
    "eq": np.equal,
    "lt": np.less,
    "select_n": lambda which, *cases: np.choose(which.astype(int), cases),
    "pvary": lambda x: x,
    "reshard": lambda x: x,
}


def evaluate(eqn: JaxprEqn, operands: Sequence[np.ndarray]) -> Constant:
    """For a primitive in the tables above."""
    name = eqn.primitive.name
    with np.errstate(all="ignore"):
        if name not in _ELEMENTWISE:
            value = (_DENSE.get(name) or _LAYOUT[name])(eqn, *operands)
        elif np.broadcast(*operands).size <= _MAX_ELEMENTS:
            value = _ELEMENTWISE[name](*operands)
        else:
            return None
        return np.asarray(value).astype(eqn.outvars[0].aval.dtype)


@functools.lru_cache(maxsize=64)
def producers_of(jaxpr: Jaxpr) -> dict[Var, JaxprEqn]:
    return {x: eqn for eqn in jaxpr.eqns for x in eqn.outvars}


class Constants:
    """Of one jaxpr. `known` has the values of its consts, and then of its first inputs."""

    def __init__(
        self, jaxpr: Jaxpr, known: Sequence[Any], producer: Callable[[Var], JaxprEqn | None]
    ) -> None:
        inputs = zip((*jaxpr.constvars, *jaxpr.invars), known, strict=False)
        self._values: dict[Var, Constant] = {x: _on_host(value) for x, value in inputs}
        self._producer = producer

    def __call__(self, x: Any, steps: int = 0) -> Constant:
        if isinstance(x, Literal):
            return _on_host(x.val)
        if x not in self._values:
            if (eqn := self._producer(x)) is None or steps > _MAX_STEPS:
                return None
            self._values[x] = self._evaluate(eqn, x, steps + 1)
        return self._values[x]

    def entering(self, body: Body, steps: int = 0) -> list[Constant]:
        """The values of the body's first inputs."""

        def entered(operand: Any, x: Var) -> Constant:
            if operand is None or (value := self(operand, steps)) is None:
                return None
            if value.ndim > x.aval.ndim:  # A scan's slice.
                return value[0, ...] if value.shape[0] == 1 else None
            return value if operand.aval.shape == x.aval.shape or value.size == 1 else None

        return list(map(entered, body.operands, opened(body.jaxpr)[0].invars))

    def _evaluate(self, eqn: JaxprEqn, x: Any, steps: int) -> Constant:
        name = eqn.primitive.name
        if name in ("jit", "scan", "remat2", "shard_map", "jaxops_cluster"):
            return self._leaving(eqn, eqn.outvars.index(x), steps)
        if name not in _DENSE and name not in _LAYOUT and name not in _ELEMENTWISE:
            return None
        sizes = (getattr(y.aval, "size", None) for y in (x, *eqn.invars))
        if name in _DENSE and not all(isinstance(n, int) and n <= _MAX_ELEMENTS for n in sizes):
            return None
        operands = []
        for operand in eqn.invars:
            if (value := self(operand, steps)) is None:
                return None
            operands.append(value)
        return evaluate(eqn, operands)

    def _leaving(self, eqn: JaxprEqn, index: int, steps: int) -> Constant:
        """A gradient's forward pass hands its constants to the backward pass as results."""
        is_scan = eqn.primitive.name == "scan"
        if not (bodies := bodies_of(eqn)) or (is_scan and index < count_carries(eqn)):
            return None
        jaxpr, consts = opened(bodies[0].jaxpr)
        if not is_small(jaxpr.outvars[index]):
            return None
        known = [*consts, *self.entering(bodies[0], steps + 4)]
        value = Constants(jaxpr, known, producers_of(jaxpr).get)(jaxpr.outvars[index], steps + 4)
        if value is None or (eqn.primitive.name == "shard_map" and value.size > 1):
            return None
        return value[None] if is_scan else value


def is_small(x: Any) -> bool:
    """Whether it has at most one long axis, as all the constants around a transform do."""
    return sum(size != 1 for size in getattr(x.aval, "shape", (0, 0))) <= 1


def may_index(x: Any) -> bool:
    """Whether it has integers or truth values, which the indices of a gather are made from."""
    return getattr(getattr(x.aval, "dtype", None), "kind", None) in ("i", "u", "b")


def _on_host(value: Any) -> Constant:
    """An array on a device is not read, since that would be a transfer."""
    if value is None or isinstance(value, jax.Array | jax.core.Tracer | jax.Ref):
        return None
    array = np.asarray(value)
    return None if array.dtype == object else array
