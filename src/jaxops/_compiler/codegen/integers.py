"""The instructions for JAX's primitives on integers, with XLA's results where they overflow."""

import operator
from collections.abc import Callable

import numpy as np

from jaxops._compiler.codegen.instructions import Integer, Real


def _instruction(name: str) -> Callable[[Integer, Integer], Integer]:
    return lambda a, b: a.apply(name, b)


def _power(x: Integer, exponent: int) -> Integer:
    if exponent < 2:
        return x if exponent else x.writer.integer(1)
    even = _power(x * x, exponent // 2)
    return x * even if exponent % 2 else even


# The results of these primitives may leave the range of a narrow dtype.
_OVERFLOWING: dict[str, Callable[..., Integer]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": _instruction("divide_integer"),
    "neg": operator.neg,
    "abs": lambda x: x.choose(x < 0, -x),
    "not": lambda x: x.apply("xor_integer", -1),
    "square": lambda x: x * x,
    "integer_pow": _power,
}
_OTHERS: dict[str, Callable[..., Integer | Real]] = {
    "rem": _instruction("remainder_integer"),
    "and": _instruction("and_integer"),
    "or": _instruction("or_integer"),
    "xor": _instruction("xor_integer"),
    "max": lambda a, b: a.choose(a < b, b),
    "min": lambda a, b: a.choose(b < a, b),
    "sign": lambda x: x.choose(x < 0, -1).choose(x > 0, 1),
    "lt": operator.lt,
    "gt": operator.gt,
    "le": lambda a, b: 1 - (b < a),
    "ge": lambda a, b: 1 - (a < b),
    "eq": lambda a, b: a.is_equal_to(b),
    "ne": lambda a, b: 1 - a.is_equal_to(b),
}
PRIMITIVES = {*_OVERFLOWING, *_OTHERS}


def is_integer(dtype: np.dtype, precision: np.dtype) -> bool:
    """Whether a kernel of that precision holds values of the dtype as integers.

    Its integers are signed, and as wide as its real numbers. Wider dtypes can only be cast to and
    from floats, and are held as real numbers meanwhile.
    """
    return dtype.kind in "iu" and np.can_cast(dtype, f"i{precision.itemsize}")


def wrapped(x: Integer, dtype: np.dtype, precision: np.dtype) -> Integer:
    """Brings a value into the range of a dtype that is narrower than the kernel's integers."""
    if dtype.itemsize == precision.itemsize:
        return x
    least, mask = int(np.iinfo(dtype).min), (1 << 8 * dtype.itemsize) - 1
    return (x - least).apply("and_integer", mask) + least if least else x.apply("and_integer", mask)


def write(name: str, operands: list, dtype: np.dtype, precision: np.dtype) -> Integer | Real:
    if name in _OTHERS:
        return _OTHERS[name](*operands)
    return wrapped(_OVERFLOWING[name](*operands), dtype, precision)
