"""Estimates a GPU's time for a banded operation, and chooses how to cut long systems for it.

Times are in microseconds. Each step of a sweep waits for the one before, so a sweep's time grows
with its length, and with the number of its lines only once those fill the GPU.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from jaxops._banded.band import Band, shared_axes

# A system with a wider band or more right-hand sides is not cut, because each diagonal and each
# right-hand side adds a column that every partition must carry.
_MAX_WIDTH, _MAX_COLUMNS = 64, 32
_MAX_LENGTH = 256
_PARTITIONING_TIME = 40  # The kernel launches for one level of partitioning take this long.
# A GPU sweeps this many lines at once with its narrow kernel, and with its wide one.
_NARROW_LINES, _WIDE_LINES = 16384, 2048
# One level of a prefix sum has this latency, and this throughput in multiply-adds.
_JOIN_LEVEL_TIME, _JOIN_PRODUCTS = 4, 200_000
# The check of a result waits for the host, and its passes over memory have this throughput.
_CHECK_TIME, _CHECKED_ENTRIES = 70, 40_000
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


def _best(size: int, width: int, whole: float, cut: Callable[[int, int], float]) -> Plan:
    """Returns the fastest plan. `cut` maps the partitions' length and count to their time."""
    shortest = (max(8 * width, 32) - 1).bit_length()
    lengths = [1 << bits for bits in range(shortest, size.bit_length() - 1)]
    options = [Plan(cut(length, -(-size // length)), length) for length in lengths]
    return min([Plan(whole), *options]) if 0 < width <= _MAX_WIDTH else Plan(whole)


def _for_linear_sweep(size: int, lines: int, width: int, time: Callable[[int, int], float]) -> Plan:
    """Plans a sweep of recurrences.py whose `time` is a function of its length and its lines."""

    def cut(length: int, count: int) -> float:
        transitions = substitution_time(length, lines * count * width, width)
        join = count.bit_length() * (_JOIN_LEVEL_TIME + lines * count * width**3 / _JOIN_PRODUCTS)
        passes = _CHECK_TIME + size * lines * (width + 1) ** 2 / _CHECKED_ENTRIES
        # One correction is allowed for.
        return transitions + 2 * (2 * time(length, lines * count) + join + passes)

    return _best(size, width, time(size, lines), cut)


def for_substitution(size: int, lines: int, width: int) -> Plan:
    return _for_linear_sweep(size, lines, width, functools.partial(substitution_time, width=width))


def for_tangent(size: int, lines: int, width: int) -> Plan:
    time = functools.partial(sweep_time, width=width, is_narrow=width <= 2)
    return _for_linear_sweep(size, lines, width, time)


@functools.cache
def for_factor(size: int, lines: int, width: int) -> Plan:
    def cut(length: int, count: int) -> float:
        own = 2 * sweep_time(length, lines * count, width, width <= 2)
        own += substitution_time(length, lines * count * 2 * width, width)
        passes = 2 * _PARTITIONING_TIME + size * lines * (width + 1) ** 2 / _CHECKED_ENTRIES
        return own + passes + for_factor(count * width + width, lines, 2 * width - 1).time

    return _best(size, width, sweep_time(size, lines, width, width <= 2), cut)


def for_checked_factor(size: int, lines: int, width: int) -> Plan:
    """Plans Cholesky's method with its check, and with one correction allowed for."""
    time, length = for_factor(size, lines, width)
    whole = Plan(sweep_time(size, lines, width, width <= 2))
    return min(whole, Plan(time + _CHECK_TIME + for_tangent(size, lines, width).time / 2, length))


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
