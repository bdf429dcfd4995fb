"""How lengths factor: which have stages in a kernel, and how a long line splits into two."""

from typing import Any

from jaxops._compiler.ir.transforms import kind_along
from jaxops._compiler.target import Target
from jaxops._core import native
from jaxops._fourier.fft import Kind, Transform

MIN_LENGTH = 3  # A GPU has no stage for a line of two real points.
# The twiddles of a split need the exact product of a row's number and a column's, in float32.
_MAX_SPLIT_LENGTH = 1 << 24
# How much longer a side of a split's matrix may be, so that a crop ends with a row.
_MAX_SKEW = 2.5


def has_stages(length: int) -> bool:
    """Whether the length is a product of the kernels' radices: it has no prime factor above 13."""
    return native.cpu_module().has_radices(length)


def is_strided(x: Any, axis: int) -> bool:
    return any(size > 1 for size in x.shape[axis + 1 :])


def axes_to_split(transform: Transform, x: Any, target: Target) -> list[int]:
    """Returns the axes along which the transform's lines of `x` would not stay on the chip."""

    def is_long(axis: int, length: int) -> bool:
        is_packed = kind_along(transform, axis) != Kind.COMPLEX and length % 2 == 0
        return length > target.longest_line(is_strided(x, axis), is_packed, x.dtype)

    pairs = zip(transform.axes, transform.lengths, strict=True)
    return [axis for axis, length in pairs if is_long(axis, length)]


def row_lengths(length: int, dtype: Any, target: Target) -> list[int]:
    """Returns the row lengths of all the matrices that a line of that length can be split into."""
    longest = target.longest_line(True, False, dtype) if length <= _MAX_SPLIT_LENGTH else 0
    sizes = range(MIN_LENGTH, longest + 1)
    return [size for size in sizes if length % size == 0 and length // size in sizes]


def best_row_length(length: int, edges: int, dtype: Any, target: Target) -> int:
    """Picks a nearly square matrix. It prefers rows that divide `edges`, where the line is cut."""

    def cost(size: int) -> tuple[float, int]:
        return max(size, length // size) * (_MAX_SKEW if edges % size else 1), -size

    return min(row_lengths(length, dtype, target), key=cost)
