"""The indices along one axis of an index map, as a few arithmetic progressions.

Slices, zero padding, reversals and rolls all take this form. Rolling 8 points by 3 and padding
them with 2 zeros gives the runs (3 from index 5), (5 from index 0) and (2 zeros).
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

MAX_RUNS = 8  # The most runs along an axis, since a kernel repeats its instructions for each.


class Run(NamedTuple):
    """The indices `start + i * step` for `i` below `size`, or that many zeros.

    A step of 0 repeats one index, as padding by the edge does.
    """

    size: int
    start: int | None  # None stands for zeros.
    step: int = 1


Runs = tuple[Run, ...]  # For each point of a result, the index that it comes from.


def whole(size: int) -> Runs:
    return (Run(size, 0),)


def size_of(line: Runs) -> int:
    return sum(run.size for run in line)


def indices(line: Runs) -> list[int]:
    """Lists the indices of a line without zeros."""
    return [(start or 0) + i * step for size, start, step in line for i in range(size)]


def has_zeros(line: Runs) -> bool:
    return any(run.start is None for run in line)


def is_strided_slice(line: Runs) -> bool:
    return len(line) == 1 and line[0].start is not None


def joined(runs: Iterable[Run]) -> Runs:
    """Returns the same points in as few runs as their order allows."""
    result: list[Run] = []
    for size, start, step in runs:
        if size <= 0:
            continue
        run = Run(size, start, 1 if size == 1 or start is None else step)
        if result and (both := _continued(result[-1], run)):
            result[-1] = both
        else:
            result.append(run)
    return tuple(result)


def _continued(first: Run, second: Run) -> Run | None:
    size = first.size + second.size
    if first.start is None or second.start is None:
        return Run(size, None) if first.start == second.start else None
    step = second.step if first.size == 1 else first.step
    follows = first.start + first.size * step == second.start
    has_same_step = second.size == 1 or second.step == step
    return Run(size, first.start, step) if follows and has_same_step else None


def padded(size: int, low: int, high: int) -> Runs:
    """Returns the runs that pad `size` points with zeros. A negative width crops."""
    line = joined([Run(low, None), Run(size, 0), Run(high, None)])
    return composed((Run(low + size + high, max(-low, 0)),), line)


def follow(line: Runs, indices: Run) -> Run:
    """Looks up `indices` in `line`, and returns the longest prefix of them that is one run."""
    if (offset := indices.start) is None:
        return indices
    for run in line:
        if offset < run.size:
            break
        offset -= run.size
    room = run.size - 1 - offset if indices.step > 0 else offset
    start = None if run.start is None else run.start + offset * run.step
    size = min(indices.size, room // abs(indices.step) + 1) if indices.step else indices.size
    return Run(size, start, indices.step * run.step)


def composed(outer: Runs, inner: Runs) -> Runs:
    """Returns the runs that select with `inner` first, and with `outer` from that result."""

    def runs() -> Iterator[Run]:
        for size, start, step in outer:
            while size > 0:
                yield (run := follow(inner, Run(size, start, step)))
                size, start = size - run.size, None if start is None else start + run.size * step

    return joined(runs())


def without_zeros(line: Runs) -> Runs:
    return joined(run for run in line if run.start is not None)


def placed(line: Runs) -> Iterator[tuple[int, Run]]:
    """Yields the position in the result, and the run, for each run that is not zeros."""
    position = 0
    for run in line:
        if run.start is not None:
            yield position, run
        position += run.size


def filled(line: Runs) -> Runs:
    """Returns the positions in the result that are not padding."""
    return joined(Run(run.size, position) for position, run in placed(line))


def covered(*lines: Runs) -> Runs:
    """Returns the indices that the lines read or step over, in ascending order."""
    spans = sorted(
        sorted((start, start + (size - 1) * step))
        for line in lines
        for size, start, step in line
        if start is not None
    )
    runs, end = [], 0
    for first, last in spans:
        runs.append(Run(last + 1 - max(first, end), max(first, end)))
        end = max(end, last + 1)
    return joined(runs)


def window(line: Runs, period: int) -> range:
    """Returns the shortest range that, modulo `period`, has every index which the line covers.

    The range starts below 0 if it wraps around.
    """
    spans = [(start or 0, (start or 0) + size) for size, start, _ in covered(line)]
    ends = [spans[-1][1] - period, *(end for _, end in spans)]
    gap = max(range(len(spans)), key=lambda i: spans[i][0] - ends[i])
    return range(spans[gap][0] - period, ends[gap]) if gap else range(spans[0][0], ends[-1])


def wrapped(indices: range, period: int) -> Runs:
    """Returns those indices modulo `period`. There must be no more of them than that."""
    start = indices.start % period
    size = min(len(indices), period - start)
    return joined([Run(size, start), Run(len(indices) - size, 0)])


def unwrapped(indices: range, period: int) -> Runs:
    """Returns the runs that put the points which `wrapped` selects back among `period` zeros."""
    line = padded(len(indices), 0, period - len(indices))
    return composed(wrapped(range(-indices.start, period - indices.start), period), line)


def overlap(first: Runs, second: Runs) -> bool:
    return size_of(covered(first, second)) < size_of(covered(first)) + size_of(covered(second))


def restored(ascending: Runs, size: int) -> Runs:
    """Returns the runs that put the points selected by `ascending` back among `size` zeros."""
    runs, end = [], 0
    for position, (count, start, _) in placed(ascending):
        assert start is not None
        runs += [Run(start - end, None), Run(count, position)]
        end = start + count
    return joined([*runs, Run(size - end, None)])


def overlaid(first: Runs, second: Runs) -> Runs:
    """Merges two lines of one size, each of which is zeros wherever the other is not."""
    runs, end = [], 0
    for position, run in sorted([*placed(first), *placed(second)]):
        runs += [Run(position - end, None), run]
        end = position + run.size
    return joined([*runs, Run(size_of(first) - end, None)])
