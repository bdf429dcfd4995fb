"""Estimates a GPU's time for a banded operation, and chooses how to cut long systems for it.

Times are in microseconds. Each step of a sweep waits for the one before, so a sweep's time grows
with its length, and with the number of its lines only once those fill the GPU.
"""

import functools
import math
from typing import Any, NamedTuple

from jaxops._banded.band import Band, shared_axes

# These limit the band's width and the number of right-hand sides, because each diagonal and each
# right-hand side adds a column that every partition must carry.
_MAX_WIDTH, _MAX_COLUMNS = 64, 32
_MAX_LENGTH = 256
_PARTITIONING_TIME = 40  # The kernel launches for one level of partitioning take this long.
# A GPU sweeps this many lines at once with its narrow kernel, and with its wide one.
_NARROW_LINES, _WIDE_LINES = 16384, 2048
_TREE_TIME, _TREE_UNKNOWNS = 15, 40_000  # The tridiagonal kernel's latency, and its throughput.


class Plan(NamedTuple):
    time: float
    length: int = 0  # The length of a partition, or 0 if the systems are best left whole.


def sweep_time(size: int, lines: int, width: int, is_narrow: bool) -> float:
    """Estimates a sweep whose state is a matrix, as that of a factorisation is."""
    step = 0.07 * max(width, 1) if is_narrow else 1 + width / 30
    return (
        size
        * step
        * max(lines / (_NARROW_LINES if is_narrow else _WIDE_LINES / (1 + width / 8)), 1)
    )


def substitution_time(size: int, lines: int, width: int) -> float:
    if width in (1, 2, 4):
        return size * 0.09 * max(lines / _NARROW_LINES, 1)
    return size * (0.28 + width / 1000) * max(lines / _WIDE_LINES, 1)


def tree_time(size: int, lines: int) -> float:
    return _TREE_TIME + size * lines / _TREE_UNKNOWNS


@functools.cache
def _for_solve(
    size: int, systems: int, columns: int, width: int, definite: bool, is_narrow: bool
) -> Plan:
    options = [Plan(sweep_time(size, systems * columns, width, is_narrow))]
    length = 1 << (8 * width - 1).bit_length()
    # The rounding errors of the reflections add up along a partition, so its length is limited.
    longest = max(_MAX_LENGTH, 64 * width) if not definite else size
    while 0 < width <= _MAX_WIDTH and columns <= _MAX_COLUMNS and length <= min(size // 2, longest):
        count = -(-size // length)
        if definite:
            lines = systems * count * (1 + columns // 2 + width // 2)
            own = 1.5 * sweep_time(length, lines, width, is_narrow)
        else:
            own = 2 * sweep_time(length, systems * count, width, (width, columns) == (2, 1))
        wider = 2 * width - 1 if definite else 3 * width - 2
        stays_narrow = wider <= 1 or (wider == 4 and not definite)
        rest = _for_solve(count * width, systems, columns, wider, definite, stays_narrow)
        options.append(Plan(_PARTITIONING_TIME + own + rest.time, length))
        length *= 2
    return min(options)


def for_solve(size: int, systems: int, columns: int, band: Band, definite: bool) -> Plan:
    is_narrow = band.width <= 2 if definite else band.lower == band.upper <= 2
    return _for_solve(size, systems, columns, band.width, definite, is_narrow)


def takes_trees(size: int, systems: int, columns: int, band: Band) -> bool:
    """Whether to give each right-hand side its own copy of a matrix, for the tridiagonal kernel."""
    sweeps = for_solve(size, systems, columns, band, False).time
    return band.lower == band.upper == 1 and tree_time(size, systems * columns) < sweeps


def sizes_of(ab: Any, b: Any) -> tuple[int, int, int] | None:
    """Returns the unknowns, the systems and the right-hand sides of each, if they may be cut up."""
    is_known = all(isinstance(n, int) for n in b.shape)
    if not is_known or (shared_axes(ab, b) and not b.sharding.mesh.empty):
        return None
    systems, size = math.prod(ab.shape[:-2]), ab.shape[-1]
    return size, systems, b.size // (systems * size)
