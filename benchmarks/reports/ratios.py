"""Speed-ups, and their means."""

import statistics
from collections.abc import Sequence

from harness.raw import Row, Rows

FEWEST_CASES = 6  # A mean of fewer says more about the choice of cases than about the library.
CAP = 10  # A ratio counts as this much at most, so that no one case carries a mean.


def speedup(row: Row, rivals: Sequence[str] = ("XLA",), of: str = "jaxops") -> float | None:
    """Returns one contender's speed over that of the fastest rival, if both were timed."""
    times, own = [time for name in rivals if (time := row.get(name))], row.get(of)
    return min(times) / own if times and own else None


def speedups(rows: Rows, rivals: Sequence[str] = ("XLA",)) -> list[float]:
    return [ratio for row in rows.values() if (ratio := speedup(row, rivals))]


def capped_mean(ratios: Sequence[float]) -> float:
    return statistics.geometric_mean(min(ratio, CAP) for ratio in ratios)


def mean(ratios: Sequence[float]) -> float | None:
    return capped_mean(ratios) if len(ratios) >= FEWEST_CASES else None
