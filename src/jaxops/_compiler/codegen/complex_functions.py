"""Functions of complex numbers that are written with other instructions, over their whole range."""

import math
from typing import Any

from jaxops._compiler.codegen.instructions import Real

Complex = tuple[Any, ...]  # The two Reals of a complex number.


def _magnitude(re: Real, im: Real) -> Real:
    return re.apply("abs_complex", im)


def _larger(re: Real, im: Real) -> Real:
    return abs(re).apply("maximum", abs(im))


def log(z: Complex) -> Complex:
    re, im = z
    large, small = _larger(re, im), abs(re).apply("minimum", abs(im))
    ratio = large.apply("equal", small).where(1, small / large)
    # Near the unit circle, log(large) and the second term would cancel.
    is_near = (large > 0.5) * (large < 2)
    excess = is_near.where((large - 1) * (large + 1) + small * small, ratio * ratio)
    length = is_near.where(1, large).apply("log") + excess.apply("log1p") * 0.5
    return length, im.apply("atan2", re)


def power(z: Complex, exponent: Complex) -> Complex:
    writer = z[0].writer
    re, im = writer.write("exp_complex", *writer.write("multiply_complex", *log(z), *exponent))
    is_one = _larger(*exponent).apply("equal", 0)
    return is_one.where(1, re), is_one.where(0, im)


def sqrt(z: Complex) -> Complex:
    re, im = z
    # The root's larger part is sqrt((|re| + |z|) / 2), whose sum is scaled into range.
    is_large = _larger(re, im) > 1
    scale = is_large.where(0.125, 2)
    total = abs(re) * scale + _magnitude(re * scale, im * scale)
    large = total.apply("sqrt") * is_large.where(2, 0.5)
    small = large.apply("equal", 0).where(0, abs(im) / (large + large))
    is_infinite = abs(im).apply("equal", math.inf)
    large, small = is_infinite.where(math.inf, large), is_infinite.where(math.inf, small)
    is_left = re < 0
    return is_left.where(small, large), is_left.where(large, small).apply("copy_sign", im)


def _quotients(z: Complex) -> Complex:
    scale = (_larger(*z) > 1).where(0.25, 1)
    re, im = (part * scale for part in z)
    return re / _magnitude(re, im), im / _magnitude(re, im)


def sign(z: Complex) -> Complex:
    is_zero = _larger(*z).apply("equal", 0)
    return tuple(is_zero.where(0, part) for part in _quotients(z))


def direction(z: Complex, part: int) -> Real:
    """Returns one part of `z / abs(z)`, as `direction_p` of frontend/simplifying.py defines it."""
    own, other = z[part], z[1 - part]
    is_infinite = abs(own).apply("equal", math.inf) * (abs(other) < math.inf)
    return is_infinite.where(own.writer.real(1).apply("copy_sign", own), _quotients(z)[part])
