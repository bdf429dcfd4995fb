"""Finds the values that depend on no argument, and works them out in NumPy when a rule asks.

Only data movement, integer arithmetic, lossless casts and differences of small whole numbers
provably give XLA's value. XLA reorders and contracts other floating-point arithmetic, so its last
bit is unknown, and a cast or a comparison can turn that bit into another index or mask.

A value keeps a size of 1 along the axes in which it is known not to vary.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn, Literal, Var

from jaxops._compiler.frontend.bodies import CALLS, Body, bodies_of, count_carries, opened
from jaxops._compiler.frontend.jaxpr_graph import is_numeric

_MAX_DEPTH = 60  # A deeper expression is not worked out, which bounds the recursion.
_MAX_ELEMENTS = 1 << 24  # No step of an expression may be larger.
_MAX_KEPT_ELEMENTS = 1 << 10  # A larger value is worked out again, so that memory stays small.
_SMALL_COUNTS = range(1, 17)  # Differences of these are exact, in any order and precision.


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
    axes = zip(map(int, starts), update.shape, result.shape, strict=True)
    corner = [(min(max(start, 0), size - count), count) for start, count, size in axes]
    result[tuple(slice(start, start + count) for start, count in corner)] = update
    return result


def _concatenate(eqn: JaxprEqn, *parts: np.ndarray) -> np.ndarray:
    return np.concatenate(list(map(_whole, parts, eqn.invars)), eqn.params["dimension"])


def _stack(eqn: JaxprEqn, *parts: np.ndarray) -> np.ndarray:
    return np.stack(list(map(_whole, parts, eqn.invars)), eqn.params["axis"])


def _slice(eqn: JaxprEqn, x: np.ndarray) -> np.ndarray:
    starts, limits = eqn.params["start_indices"], eqn.params["limit_indices"]
    ranges = map(slice, starts, limits, eqn.params["strides"] or [1] * x.ndim)
    return x[tuple(slice(None) if n == 1 else r for n, r in zip(x.shape, ranges, strict=True))]


def _divide(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Rounds a quotient of integers towards zero, as XLA does."""
    return (x - np.fmod(x, y)) // y if np.issubdtype(x.dtype, np.integer) else x / y


def _reshape(eqn: JaxprEqn, x: np.ndarray) -> np.ndarray:
    order = eqn.params["dimensions"] or range(x.ndim)
    return _whole(x, eqn.invars[0]).transpose(order).reshape(eqn.params["new_sizes"])


def _complex(real: np.ndarray, imag: np.ndarray) -> np.ndarray:
    """Joins the parts by a view, since their sum would lose infinities and the sign of a zero."""
    parts = np.stack(np.broadcast_arrays(real, imag), -1)
    return parts.view(np.result_type(real, np.complex64))[..., 0]


# The dense primitives build their whole result. The others keep their operands' axes of size 1.
_DENSE: dict[str, Callable[..., Any]] = {
    "dynamic_update_slice": _update,
    "concatenate": _concatenate,
    "stack": _stack,
    "tile": lambda eqn, x: np.tile(_whole(x, eqn.invars[0]), eqn.params["reps"]),
    "reshape": _reshape,
    "reduce_prod": lambda eqn, x: _whole(x, eqn.invars[0]).prod(eqn.params["axes"], x.dtype),
}
_LAYOUT: dict[str, Callable[..., Any]] = {
    "iota": _iota,
    "broadcast_in_dim": _broadcast,
    "transpose": lambda eqn, x: x.transpose(eqn.params["permutation"]),
    "slice": _slice,
    "rev": lambda eqn, x: np.flip(x, eqn.params["dimensions"]),
    "squeeze": lambda eqn, x: x.squeeze(eqn.params["dimensions"]),
    **dict.fromkeys(("convert_element_type", "copy", "pvary", "reshard"), lambda eqn, x: x),
}
# Primitives that programs use to compute indices, as in `(i + 1) % n`. They are evaluated only on
# integers and booleans, for which NumPy gives exactly XLA's result.
_INDEX_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "rem": np.fmod,
    "sign": np.sign,
    "max": np.maximum,
    "min": np.minimum,
    "and": np.bitwise_and,
    "ne": np.not_equal,
}
_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **_INDEX_ARITHMETIC,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "neg": np.negative,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "conj": np.conj,
    "real": np.real,
    "imag": np.imag,
    "complex": _complex,
    "eq": np.equal,
    "lt": np.less,
    "select_n": lambda which, no, yes: np.where(which, yes, no),
}
_ROUNDING = ("add", "sub", "mul", "div", "sqrt", "exp", "reduce_prod", "eq", "lt")


def _has_floats(atom: Any) -> bool:
    return jnp.issubdtype(atom.aval.dtype, np.inexact)


def _is_evaluated(eqn: JaxprEqn) -> bool:
    name, avals = eqn.primitive.name, [x.aval for x in (*eqn.invars, *eqn.outvars)]
    if not all(is_numeric(x) and isinstance(x.size, int) for x in avals):
        return False
    if name not in _ELEMENTWISE:
        return name in _DENSE or name in _LAYOUT
    # A parameter such as `out_dtype` changes the result.
    if any(value is not None and key != "input_dtype" for key, value in eqn.params.items()):
        return False
    if name == "select_n":
        return len(eqn.invars) == 3 and avals[0].dtype == bool
    return name not in _INDEX_ARITHMETIC or not _has_floats(eqn.invars[0])


def _elements(eqn: JaxprEqn, operands: Sequence[np.ndarray]) -> int:
    """Returns how many elements NumPy would work on."""
    if eqn.primitive.name == "iota":
        return eqn.params["shape"][eqn.params["dimension"]]
    if eqn.primitive.name in _DENSE:
        return max(x.aval.size for x in (*eqn.invars, *eqn.outvars))
    return math.prod(np.broadcast_shapes(*(x.shape for x in operands)))


def _cast(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return (x.real if x.dtype.kind == "c" and dtype.kind != "c" else x).astype(dtype, copy=False)


def _is_scalar_difference(eqn: JaxprEqn) -> bool:
    """Whether the equation may be the `p - 1` in the derivative of `x ** p`."""
    result = eqn.outvars[0].aval
    return eqn.primitive.name == "sub" and result.shape == () and result.dtype.kind == "f"


def _step(eqn: JaxprEqn, query: "_Query", *operands: np.ndarray) -> np.ndarray | None:
    name, dtype = eqn.primitive.name, eqn.outvars[0].aval.dtype
    if _elements(eqn, operands) > query.limit:
        return None
    # XLA and NumPy disagree on an integer division by zero, and on one that overflows.
    if name in ("div", "rem") and not _has_floats(eqn.outvars[0]) and (operands[1] < 1).any():
        return None
    must_be_exact = _is_scalar_difference(eqn) and not query.may_round
    if must_be_exact and not np.isin(operands, _SMALL_COUNTS).all():
        return None
    with np.errstate(all="ignore"):
        if name in _ELEMENTWISE:
            value = np.asarray(_ELEMENTWISE[name](*operands))
        else:
            value = np.asarray((_DENSE.get(name) or _LAYOUT[name])(eqn, *operands))
        result = _cast(value, dtype)
        if result.dtype == value.dtype or (query.may_round and _has_floats(eqn.outvars[0])):
            return result
        return result if (_cast(result, value.dtype) == value).all() else None


@dataclasses.dataclass(frozen=True)
class _Query:
    may_round: bool
    limit: int


@dataclasses.dataclass(eq=False)
class Constant:
    """A value that depends on no argument, as an expression that has not been evaluated yet."""

    # The function takes the query and the operands' values. Without one, only XLA knows the value.
    _function: Callable[..., np.ndarray | None] | None = None
    _operands: Sequence["Constant"] = ()
    _rounds: bool = False
    _kept: dict[_Query, np.ndarray | None] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        self.depth: int = 1 + max((x.depth for x in self._operands), default=0)

    def exact(self, limit: int = _MAX_ELEMENTS) -> np.ndarray | None:
        """Returns XLA's value to the bit, or None, also if a step has over `limit` elements."""
        return self._value(_Query(False, limit), {})

    def rounded(self) -> np.ndarray | None:
        """Returns the value to rounding, which only serves to recognise JAX's own formulas."""
        return self._value(_Query(True, _MAX_ELEMENTS), {})

    def _value(self, query: _Query, large: dict["Constant", np.ndarray]) -> np.ndarray | None:
        if self._function is None or (self._rounds and not query.may_round):
            return None
        if query in self._kept or self in large:
            return self._kept.get(query, large.get(self))
        operands = []
        for operand in self._operands:
            if (value := operand._value(query, large)) is None:
                break
            operands.append(value)
        else:
            value = self._function(query, *operands)
        if value is None or value.size <= _MAX_KEPT_ELEMENTS:
            self._kept[query] = value
        else:
            large[self] = value
        return value


def _derived(constant: Constant, function: Callable[[np.ndarray], Any]) -> Constant:
    if constant.depth > _MAX_DEPTH:
        return Constant()
    return Constant(lambda query, x: function(x), [constant])


def _scalar_only(x: np.ndarray) -> np.ndarray | None:
    """Keeps only a uniform value, since a `shard_map` hands each device a different part."""
    return x if x.size == 1 else None


def _first_slice(x: np.ndarray) -> np.ndarray | None:
    return x[0, ...] if x.shape[0] == 1 else None


def _given(value: Any, aval: Any) -> Constant | None:
    """Wraps a literal or a const. An array on a device is never read, as that is a transfer."""
    if isinstance(value, jax.core.Tracer | jax.Ref) or not is_numeric(aval):
        return None
    if isinstance(value, jax.Array):
        return Constant()
    return Constant(lambda query: _cast(np.asarray(value), aval.dtype))


@functools.lru_cache(maxsize=64)
def producers_of(jaxpr: Jaxpr) -> dict[Var, JaxprEqn]:
    return {x: eqn for eqn in jaxpr.eqns for x in eqn.outvars}


class Constants:
    """The constants of one open or closed jaxpr.

    `inputs` has the constants it is called with. `is_final` is false while JAX may yet transform
    the jaxpr, when a custom rule can give even a constant result a derivative.
    """

    def __init__(
        self,
        whole: Any,
        inputs: Sequence[Constant | None] = (),
        producer: Callable[[Var], JaxprEqn | None] | None = None,
        is_final: bool = True,
    ) -> None:
        self.is_final = is_final
        jaxpr, consts = opened(whole)
        self._known: dict[Any, Constant | None] = dict(zip(jaxpr.invars, inputs, strict=False))
        for x, value in zip(jaxpr.constvars, consts, strict=False):
            self._known[x] = _given(value, x.aval)
        self._producer = producer or producers_of(jaxpr).get
        self._inside: dict[JaxprEqn, Constants] = {}

    def __call__(self, x: Any) -> Constant | None:
        """Returns None unless the atom is a constant. Equal literals give the same object."""
        if isinstance(x, Literal):
            key = (x.aval, np.asarray(x.val).tobytes()) if is_numeric(x.aval) else None
            return self._known.setdefault(key, _given(x.val, x.aval))
        # An explicit stack can follow a chain that is too deep for Python's recursion.
        pending = [x]
        while x not in self._known:
            eqn = self._producer(pending[-1])
            if eqn and (operand := self._undecided_operand(eqn)):
                pending.append(operand)
            else:
                y = pending.pop()
                self._known[y] = self._result(eqn, y) if eqn else None
        return self._known[x]

    def exact(self, x: Any, limit: int = _MAX_ELEMENTS) -> np.ndarray | None:
        return constant.exact(limit) if (constant := self(x)) else None

    def entering(self, body: Body) -> tuple[Constant | None, ...]:
        """Returns the constants among the body's first inputs."""

        def entered(operand: Any, x: Var) -> Constant | None:
            if operand is None or (constant := self(operand)) is None:
                return None
            if operand.aval.shape == x.aval.shape:
                return constant
            is_slice = operand.aval.ndim > x.aval.ndim
            return _derived(constant, _first_slice if is_slice else _scalar_only)

        return tuple(map(entered, body.operands, opened(body.jaxpr)[0].invars))

    def sees_into(self, eqn: JaxprEqn) -> bool:
        """Whether a result of the equation may be a constant even if its operands are not."""
        name = eqn.primitive.name
        is_hidden = name.startswith("custom_") and not self.is_final
        return (name in CALLS and not is_hidden) or name in ("scan", "shard_map")

    def _undecided_operand(self, eqn: JaxprEqn) -> Var | None:
        for x in eqn.invars:
            if isinstance(x, Var) and x not in self._known:
                return x
            if self(x) is None and not self.sees_into(eqn):
                break
        return None

    def _result(self, eqn: JaxprEqn, x: Var) -> Constant | None:
        if self.sees_into(eqn):
            return self._leaving(eqn, eqn.outvars.index(x))
        if eqn.effects or not is_numeric(x.aval) or not all(map(self, eqn.invars)):
            return None
        operands: list[Any] = list(map(self, eqn.invars))
        if not _is_evaluated(eqn) or any(y.depth > _MAX_DEPTH for y in operands):
            return Constant()
        rounds = eqn.primitive.name in _ROUNDING and _has_floats(eqn.invars[0])
        rounds &= not _is_scalar_difference(eqn)
        return Constant(functools.partial(_step, eqn), operands, rounds)

    def _leaving(self, eqn: JaxprEqn, index: int) -> Constant | None:
        """Returns the constant that a call or a loop gives as its result of that index, if any.

        A gradient's forward pass hands its constants to the backward pass in that way.
        """
        name, bodies = eqn.primitive.name, bodies_of(eqn)
        if not bodies or (name == "scan" and index < count_carries(eqn)):
            return None
        (body,) = bodies
        if eqn not in self._inside:
            self._inside[eqn] = Constants(body.jaxpr, self.entering(body), None, self.is_final)
        constant = self._inside[eqn](opened(body.jaxpr)[0].outvars[index])
        if constant and name == "scan":
            return _derived(constant, lambda x: x[None])
        return _derived(constant, _scalar_only) if constant and name == "shard_map" else constant
