"""Recognises the norms and casts that JAX's FFT writes as one or several equations."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from jax.extend.core import JaxprEqn, Var

from jaxops._compiler.frontend.constants import Constants
from jaxops._compiler.frontend.jaxpr_graph import is_norm
from jaxops._compiler.ir.building import cast
from jaxops._compiler.ir.index_map import long_axes
from jaxops._compiler.ir.nodes import Node, Scale

# A pattern is "x" for the data, 0 for zeros, or a primitive's name and a pattern for each operand.
# The name "norm" stands for a product with, or a division by, the norm's constant factor.
_REAL_PART = ("norm", ("real", "x"))
_SCALINGS = (
    ("norm", "x"),
    # Newer versions of JAX scale each part of a complex array.
    ("complex", _REAL_PART, ("norm", ("imag", "x"))),
    # This is the transpose of that form.
    (
        "add_any",
        ("complex", 0, ("neg", ("norm", ("imag", ("neg", "x"))))),
        ("complex", _REAL_PART, 0),
    ),
)
_CAST = ("complex", "x", 0)


class Idioms:
    def __init__(
        self,
        producer: Callable[[Var], JaxprEqn | None],
        constants: Constants,
        node_of: Callable[[Any], Node],
    ) -> None:
        self._producer, self._constants, self._node_of = producer, constants, node_of

    def ending_at(self, eqn: JaxprEqn) -> Node | None:
        """Returns one node for the idiom whose last equation this is, if there is such an idiom."""
        if eqn.primitive.name not in ("mul", "div", "complex", "add_any"):
            return None
        result = eqn.outvars[0]
        for pattern in (*_SCALINGS, _CAST):
            found: dict[str, Any] = {}
            if not self._matches(pattern, result, found):
                continue
            x, dtype = self._node_of(found["x"]), result.aval.dtype
            if x.shape != result.aval.shape:
                return None
            if pattern is _CAST:
                return dataclasses.replace(cast(x, dtype), eqn=eqn)
            if x.dtype == dtype and (factors := _factors(x.ndim, *found["norm"])) is not None:
                return Scale(x.shape, dtype, (x,), factors, eqn=eqn)
        return None

    def _matches(self, pattern: Any, x: Any, found: dict[str, Any]) -> bool:
        if pattern == 0:
            value = self._constants.exact(x, limit=1)
            return value is not None and not value.any()
        if not isinstance(x, Var):
            return False
        if pattern == "x":
            return found.setdefault("x", x) is x
        if (eqn := self._producer(x)) is None:
            return False
        if pattern[0] != "norm":
            pairs = zip(pattern[1:], eqn.invars, strict=False)
            is_named = eqn.primitive.name == pattern[0]
            return is_named and all(self._matches(*pair, found) for pair in pairs)
        if not is_norm(eqn):
            return False
        is_swapped = eqn.primitive.name == "mul" and self._constants(eqn.invars[0]) is not None
        data, factor = eqn.invars[::-1] if is_swapped else eqn.invars
        # Arithmetic on constants, as in `fftfreq`, must keep XLA's own rounding.
        if self._constants(data) is not None or (constant := self._constants(factor)) is None:
            return False
        norm = (eqn.primitive.name, constant)
        return found.setdefault("norm", norm) == norm and self._matches(pattern[1], data, found)


def _factors(rank: int, operation: str, constant: Any) -> np.ndarray | None:
    """Returns a norm's factors, if they are real, finite, not zero, and vary along one axis."""
    if (value := constant.rounded()) is None or value.imag.any():
        return None
    factors = value.real.astype(np.float64)
    if len(long_axes(factors.shape)) > 1 or not (np.isfinite(factors) & (factors != 0)).all():
        return None
    if (factors == factors.flat[0]).all():
        factors = np.full([1] * rank, factors.flat[0])
    return 1 / factors if operation == "div" else factors
