"""How lengths factor: what each costs, and how a long line splits into two."""

import functools
import math
from typing import Any

from jaxops._compiler.ir.cosines import fourier_length
from jaxops._compiler.ir.transforms import kind_along
from jaxops._compiler.target import Target
from jaxops._core import native
from jaxops._fourier.dct import Dct
from jaxops._fourier.fft import Kind

_MIN_SIDE, _MAX_SIDE = 3, 8192  # The range of the sides of a split's matrix.
# The twiddles of a split need the exact product of a row's number and a column's, in float32.
_MAX_SPLIT_LENGTH = 1 << 24
# How much longer a side of a split's matrix may be, so that a crop ends with a row.
_MAX_SKEW = 2.5
# The passes over memory beside a transform take about as long as this many of its stages.
_COST_OF_MOVING = 6
_COST_OF_LONG_CHIRP = 5  # A long line without stages takes as long as this many with them.


def has_stages(length: int) -> bool:
    """Whether the length is a product of the kernels' radices: it has no prime factor above 13."""
    return native.cpu_module().has_radices(length)


@functools.lru_cache(maxsize=4096)
def work_of(length: int, is_real: bool = False) -> float:
    """Estimates the time of one line's transform. The unit is that of a stage on a complex point.

    The estimate is the GPU's. The CPU has the same radices, and much the same methods for primes.
    """
    points = length // 2 if is_real and length % 2 == 0 else length
    if points <= _MAX_SIDE:
        return points * native.cpu_module().core_cost(points)
    return points * math.log(points, 10) * (1 if has_stages(points) else _COST_OF_LONG_CHIRP)


def time_of(length: int, is_real: bool = False) -> float:
    """Adds to `work_of` the time to move the line's points."""
    return work_of(length, is_real) + _COST_OF_MOVING * length / (1 + is_real)


@functools.lru_cache(maxsize=4096)
def fast_length(least: int, is_real: bool = False) -> int:
    """Returns the length, from `least` on, that takes the least time."""
    most = 1 << (least - 1).bit_length()
    odd_parts = [1]
    for prime in (3, 5, 7, 11, 13) if least <= _MAX_SIDE else (3, 5):
        for part in odd_parts:
            odd_parts += [part * prime] * (part * prime <= most)
    lengths = (part << (-(-least // part) - 1).bit_length() for part in odd_parts)
    return min((n for n in lengths if n <= most), key=lambda n: (time_of(n, is_real), n))


def is_strided(x: Any, axis: int) -> bool:
    return any(size > 1 for size in x.shape[axis + 1 :])


def axes_to_split(transform: Any, x: Any, target: Target) -> list[int]:
    """Returns the axes along which the transform's lines of `x` would not stay on the chip."""

    def is_long(axis: int, length: int) -> bool:
        is_real = kind_along(transform, axis) != Kind.COMPLEX
        if isinstance(transform, Dct):
            length, is_real = fourier_length(transform, length), transform.type != 4
        return not target.holds_line(length, is_strided(x, axis), is_real, x.dtype)

    pairs = zip(transform.axes, transform.lengths, strict=True)
    return [axis for axis, length in pairs if is_long(axis, length)]


def row_lengths(length: int, dtype: Any, target: Target) -> list[int]:
    """Returns the row lengths of all the matrices that a line of that length can be split into."""
    sizes = range(_MIN_SIDE, _MAX_SIDE + 1 if length <= _MAX_SPLIT_LENGTH else 0)
    sides = [n for n in sizes if length % n == 0 and target.holds_line(n, True, False, dtype)]
    return [size for size in sides if length // size in sides]


def best_row_length(length: int, edges: int, dtype: Any, target: Target) -> int:
    """Picks a nearly square matrix. It prefers rows that divide `edges`, where the line is cut."""

    def cost(size: int) -> tuple[int, float, int]:
        sides = size, length // size
        stages = 0 if has_stages(length) else round(sum(work_of(n) / n for n in sides) / 2)
        return stages, max(sides) * (_MAX_SKEW if edges % size else 1), -size

    return min(row_lengths(length, dtype, target), key=cost)


def can_split(length: int, dtype: Any, target: Target) -> bool:
    """Whether a long line splits as it is, or else the convolution with its chirp does."""
    return any(row_lengths(n, dtype, target) for n in (length, fast_length(2 * length)))
