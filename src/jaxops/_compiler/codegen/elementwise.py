"""The elementwise primitives that a kernel can run, and the instructions for each."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn

from jaxops._compiler.codegen import complex_functions, integers
from jaxops._compiler.codegen.instructions import Integer, Real, Writer, signatures
from jaxops._compiler.ir.nodes import Elementwise, uniform_value
from jaxops._compiler.target import Target
from jaxops._core import native

Value = tuple[Any, ...]  # A value is one Integer, one Real, or the two Reals of a complex number.

SINGLE, DOUBLE = np.dtype("float32"), np.dtype("float64")
_INTEGERS = ("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64")
_DTYPES = {
    SINGLE: {*_INTEGERS, "float16", "bfloat16", "float32", "complex64"},
    DOUBLE: {*_INTEGERS, "float32", "complex64", "float64", "complex128"},
}


def _instruction(name: str) -> Callable[..., Real]:
    return lambda x, *others: x.apply(name, *others)


def _floor(x: Real) -> Real:
    nearest = x.apply("round_to_integer")
    return nearest - (x < nearest)


def _differ(a: Real, b: Real | float) -> Real:
    return 1 - a.apply("equal", b)


def _multiply(a: Value, b: Value) -> Value:
    return a[0].writer.write("multiply_complex", *a, *b) if len(a) == 2 else (a[0] * b[0],)


def _divide(a: Value, b: Value) -> Value:
    if len(a) == 1:
        return (a[0] / b[0],)
    if not b[1].equals(0):
        return a[0].writer.write("divide_complex", *a, *b)
    # This is Smith's method for a real divisor, whose slope is a zero that decides signs.
    slope = b[1].apply("copy_sign", b[0])
    return (a[0] + a[1] * slope) / b[0], (a[1] - a[0] * slope) / b[0]


def _integer_power(x: Value, exponent: int) -> Value:
    one = tuple(map(x[0].writer.real, (1, 0)[: len(x)]))
    if exponent <= 0:
        return _divide(one, _integer_power(x, -exponent)) if exponent else one
    if exponent == 1:
        return x
    even = _integer_power(_multiply(x, x), exponent // 2)
    return _multiply(x, even) if exponent % 2 else even


def _convert(x: Value, dtype: np.dtype, precision: np.dtype) -> Value:
    if isinstance(x[0], Integer) and integers.is_integer(dtype, precision):
        return (integers.wrapped(x[0], dtype, precision),)
    x = (x[0].to_real(),) if isinstance(x[0], Integer) else x
    re, real = x[0], x[0].writer.real
    if dtype.kind == "c":
        return (*x, real(0))[:2]
    if dtype.kind == "b":
        return (_differ(re, 0),)
    if dtype.kind not in "iu":
        return (re,)
    size, limits = _floor(abs(re)), np.iinfo(dtype)
    clamped = size.apply("copy_sign", re).apply("maximum", limits.min).apply("minimum", limits.max)
    whole = (abs(clamped) > 0).where(clamped, 0)  # A NaN becomes zero.
    return (whole.apply("to_integer") if integers.is_integer(dtype, precision) else whole,)


# Each of these primitives has an instruction of its name. The CPU takes it from the vector library.
LIBRARY_FUNCTIONS = (
    "exp",
    "expm1",
    "log",
    "log1p",
    "sin",
    "cos",
    "tanh",
    "erf",
    "erfc",
    "cbrt",
    "pow",
    "atan2",
)
COMBINERS = {lax.add_p: "add", lax.max_p: "maximum", lax.min_p: "minimum"}
# These primitives work on each part of a complex number.
_PARTWISE: dict[str, Callable[..., Real]] = {
    "add": operator.add,
    "add_any": operator.add,
    "sub": operator.sub,
    "neg": operator.neg,
}
_LOGICAL: dict[str, Callable[..., Real]] = {
    "and": operator.mul,
    "or": _instruction("maximum"),
    "xor": _differ,
    "ne": _differ,
    "eq": _instruction("equal"),
    "not": lambda x: 1 - x,
}
_REAL: dict[str, Callable[..., Real]] = {
    **{name: _instruction(name) for name in (*LIBRARY_FUNCTIONS, "sqrt", "abs")},
    "mul": operator.mul,
    "div": operator.truediv,
    "square": lambda x: x * x,
    "one_minus_square": lambda x: (x + 1) * (1 - x),
    "rsqrt": lambda x: 1 / x.apply("sqrt"),
    "logistic": lambda x: 1 / ((-x).apply("exp") + 1),
    "max": _instruction("maximum"),
    "min": _instruction("minimum"),
    "polynomial": lambda x, *terms: functools.reduce(lambda sum_, a: sum_ * x + a, terms[::-1]),
    "fmuladd": lambda a, b, c: a * b + c,
    "clamp": lambda low, x, high: x.apply("maximum", low).apply("minimum", high),
    "sign": lambda x: (abs(x) > 0).where(x.writer.real(1).apply("copy_sign", x), x),
    "floor": _floor,
    "ceil": lambda x: -_floor(-x),
    "round": _instruction("round_to_integer"),
    "is_finite": lambda x: abs(x) < math.inf,
    "lt": operator.lt,
    "gt": operator.gt,
    "le": _instruction("less_equal"),
    "ge": lambda a, b: b.apply("less_equal", a),
    "eq": _instruction("equal"),
    "ne": _differ,
}
_COMPLEX: dict[str, Callable[..., Value]] = {
    "mul": _multiply,
    "div": _divide,
    "square": lambda z: ((z[0] - z[1]) * (z[0] + z[1]), z[0] * z[1] * 2),
    "exp": lambda z: z[0].writer.write("exp_complex", *z),
    "abs": lambda z: z[0].writer.write("abs_complex", *z),
    "log": complex_functions.log,
    "pow": complex_functions.power,
    "sqrt": complex_functions.sqrt,
    "rsqrt": lambda z: _integer_power(complex_functions.sqrt(z), -1),
    "sign": complex_functions.sign,
    "conj": lambda z: (z[0], -z[1]),
    "real": lambda z: z[:1],
    "imag": lambda z: z[1:],
    "eq": lambda a, b: (a[0].apply("equal", b[0]) * a[1].apply("equal", b[1]),),
    "ne": lambda a, b: (_differ(a[0], b[0]).apply("maximum", _differ(a[1], b[1])),),
}
# The functions for these primitives take the node first, and then real or complex operands.
_GENERAL: dict[str, Callable[..., Value]] = {
    "complex": lambda node, re, im: re + im,
    "jaxops_mul": lambda node, z, x: (z[0] * x[0], z[1] * x[0]),
    "jaxops_div": lambda node, z, x: (z[0] / x[0], z[1] / x[0]),
    "jaxops_direction": lambda node, z: (complex_functions.direction(z, node.params["part"]),),
    "select_n": lambda node, which, no, yes: tuple(map(which[0].where, yes, no)),
    "integer_pow": lambda node, x: _integer_power(x, int(node.params["y"])),
}
# The results of these primitives need no rounding to a narrower dtype.
_EXACT = {
    "neg",
    "abs",
    "conj",
    "real",
    "imag",
    "complex",
    "select_n",
    "max",
    "min",
    "clamp",
    "sign",
}
# A parameter that is not listed must be None. A later JAX may add one that changes the meaning.
_PARAMETERS = {"new_dtype", "weak_type", "sharding", "y", "input_dtype", "rounding_method"}
_PARAMETERS |= {"part", "unroll"}
# The library functions that other primitives are computed with.
_BUILT_ON = {
    "logistic": ("exp",),
    "log": ("log", "log1p", "atan2"),
    "pow": ("log", "log1p", "atan2"),
}


@functools.cache
def _is_vectorised(name: str) -> bool:
    return native.cpu_module().has_vector_function(name, len(signatures()[name].inputs))


def is_supported(eqn: JaxprEqn, target: Target) -> bool:
    name, dtypes = eqn.primitive.name, [x.aval.dtype for x in eqn.invars]
    if not dtypes or len(eqn.outvars) != 1:
        return False
    if any(value is not None and key not in _PARAMETERS for key, value in eqn.params.items()):
        return False
    kind, result = dtypes[-1].kind, eqn.outvars[0].aval.dtype
    if name == "convert_element_type":
        # Devices disagree on whether an imaginary part makes a number true.
        return (kind, result.kind) != ("c", "b")
    if name == "select_n":
        return len(dtypes) == 3 and dtypes[0].kind == "b"
    if len(set(dtypes)) > 1:
        return False
    if kind in "iu":
        return name in integers.PRIMITIVES and eqn.params.get("y", 0) >= 0
    if kind == "b":
        return name in _LOGICAL
    if name in _PARTWISE or name in _GENERAL:
        return True
    if name == "round":
        return eqn.params["rounding_method"] == lax.RoundingMethod.TO_NEAREST_EVEN
    functions = _BUILT_ON.get(name, ()) if kind == "c" or name == "logistic" else (name,)
    is_fast = all(_is_vectorised(x) for x in functions if x in LIBRARY_FUNCTIONS)
    return name in (_COMPLEX if kind == "c" else _REAL) and (target.is_gpu or is_fast)


@functools.cache
def _fits(dtypes: tuple[np.dtype, ...], precision: np.dtype) -> bool:
    names = [dtype.name for dtype in dtypes]
    rounds_twice = (
        precision == DOUBLE and names[0] == "int64" and names[-1] in ("float32", "complex64")
    )
    # Only a cast between an integer and a float can do without the kernel's own integers.
    of_integers = [dtype for dtype in dtypes if dtype.kind in "iu"]
    is_exact = len(of_integers) < 2 or all(integers.is_integer(x, precision) for x in of_integers)
    return set(names) <= _DTYPES[precision] and is_exact and not rounds_twice


def fits(node: Elementwise, precision: np.dtype) -> bool:
    """Whether a kernel of that precision can run the node."""
    return _fits((*(x.dtype for x in node.operands), node.dtype), precision)


@functools.cache
def _rounding(dtype: np.dtype, precision: np.dtype) -> str | None:
    if not jnp.issubdtype(dtype, np.inexact) or (real := jnp.finfo(dtype).dtype) == precision:
        return None
    return f"round_to_{real.name}"


def constant(writer: Writer, value: Any, dtype: np.dtype, precision: np.dtype) -> Value:
    if integers.is_integer(dtype, precision):
        return (writer.integer(value),)
    return tuple(map(writer.real, (value.real, value.imag)[: 1 + (dtype.kind == "c")]))


def iota(index: Integer, dtype: np.dtype, precision: np.dtype) -> Value:
    """Returns an index as a value of the dtype, in whose range it must lie."""
    if integers.is_integer(dtype, precision):
        return (index,)
    rounding = _rounding(dtype, precision)
    return (index.to_real().apply(rounding) if rounding else index.to_real(),)


def _constant_divisor(node: Elementwise) -> Any:
    divisor = node.operands[1]
    value = uniform_value(divisor) if divisor.dtype in _DTYPES else None
    return value and divisor.dtype.type(value)


def write(node: Elementwise, operands: Sequence[Value], precision: np.dtype) -> Value:
    name, is_complex = node.primitive.name, len(operands[-1]) == 2
    if name == "convert_element_type":
        result = _convert(operands[0], node.dtype, precision)
    elif isinstance(operands[-1][0], Integer):
        parts = [x for (x,) in operands]
        if name == "select_n":
            return (parts[1].choose(parts[0], parts[2]),)
        parts += [int(node.params["y"])] if name == "integer_pow" else []
        return (integers.write(name, parts, node.dtype, precision),)
    elif name in ("div", "jaxops_div") and (divisor := _constant_divisor(node)):
        # XLA multiplies by a constant's reciprocal, which decides ties such as 16 / 48 < 1 / 3.
        with np.errstate(all="ignore"):
            result = tuple(part * float(1 / divisor) for part in operands[0])
    elif name in _GENERAL:
        result = _GENERAL[name](node, *operands)
    elif name in _PARTWISE:
        result = tuple(map(_PARTWISE[name], *operands))
    elif is_complex:
        result = _COMPLEX[name](*operands)
    else:
        result = ((_LOGICAL.get(name) or _REAL[name])(*(x for (x,) in operands)),)
    is_exact = name in _EXACT and not (name in ("abs", "sign") and is_complex)
    rounding: Any = None if is_exact else _rounding(node.dtype, precision)
    return tuple(part.apply(rounding) for part in result) if rounding else result
