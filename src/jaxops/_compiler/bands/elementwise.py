"""The support of an elementwise operation's result.

A structural zero times anything is zero, even times an infinity. Minus infinity is followed as far
as a softmax needs: through a selection, sums and scalings, up to the exponential.
"""

import functools
import math
import operator
from typing import TYPE_CHECKING

from jax.extend.core import JaxprEqn

from jaxops._compiler.bands.matrix import Matrix, Support

if TYPE_CHECKING:
    from jaxops._compiler.bands.analysis import Analysis

_COPIES = {"convert_element_type", "copy", "stop_gradient"}
# The result of these is zero where all their operands are.
_KEEP_ZERO = {
    *_COPIES,
    *("abs", "add", "add_any", "asin", "asinh", "atan", "atanh", "cbrt", "ceil", "complex", "conj"),
    *(
        "erf",
        "expm1",
        "floor",
        "gt",
        "imag",
        "log1p",
        "lt",
        "max",
        "min",
        "ne",
        "neg",
        "or",
        "real",
    ),
    *("reduce_precision", "round", "sign", "sin", "sinh", "sqrt", "square", "sub", "tan", "tanh"),
    "xor",
}
NAMES = {
    *_KEEP_ZERO,
    *("acos", "and", "atan2", "clamp", "cos", "cosh", "digamma", "div", "eq", "erf_inv", "erfc"),
    *("exp", "exp2", "ge", "integer_pow", "is_finite", "le", "lgamma", "log", "logistic", "mul"),
    *("not", "one_minus_square", "pow", "rem", "rsqrt", "select_n"),
}


def support_of(analysis: "Analysis", eqn: JaxprEqn, m: Matrix, fill: float) -> Support:
    name = eqn.primitive.name

    def of(position: int, fill: float = fill) -> Support:
        return analysis.support(m.at(eqn.invars[position]), fill)

    if name == "select_n" and len(eqn.invars) == 3:
        if (chosen := analysis.masks.profile(m.at(eqn.invars[0]))) is not None:
            return (of(1) & (chosen == 0)) | (of(2) & (chosen != 0))
        return of(1) | (of(2) & of(0, 0))
    is_float = _is_float(eqn)
    if fill:
        if is_float and (name in (*_COPIES, "sub") or _scales_by_a_positive(analysis, eqn)):
            return of(0)
        return of(0) & of(1) if is_float and name in ("add", "add_any") else m.everywhere()
    if name in ("exp", "exp2") and is_float:
        return of(0, -math.inf)
    if name in ("mul", "and"):
        return of(0) & of(1)
    if (name == "div" and m.atom.aval.dtype.kind not in "iu") or (
        name == "integer_pow" and eqn.params["y"] > 0
    ):
        return of(0)
    # A structural zero may be a NaN in the program as written, and such a test would tell.
    is_test = name in ("ne", "convert_element_type") and m.atom.aval.dtype == bool
    if name in _KEEP_ZERO and not (is_test and eqn.invars[0].aval.dtype.kind not in "biu"):
        return functools.reduce(operator.or_, map(of, range(len(eqn.invars))))
    return m.everywhere()


def _is_float(eqn: JaxprEqn) -> bool:
    """Whether all its arrays have a dtype that holds an infinity."""
    names = {x.aval.dtype.name for x in (*eqn.invars, *eqn.outvars)}
    return names <= {"bfloat16", "float16", "float32", "float64"}


def _scales_by_a_positive(analysis: "Analysis", eqn: JaxprEqn) -> bool:
    is_scaling = eqn.primitive.name in ("mul", "div")
    factor = analysis.masks.uniform(eqn.invars[1]) if is_scaling else None
    return factor is not None and factor > 0
