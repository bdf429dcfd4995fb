"""Selections along one axis: what slices, zero padding, reversals and rolls amount to.

A selection lists, as a few runs, the index that each point of the result comes from.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple


class Run(NamedTuple):
    size: int
    start: int | None  # None for zeros.
    step: int = 1


Selection = tuple[Run, ...]


def whole(size: int) -> Selection:
    return (Run(size, 0),)


def size_of(selection: Selection) -> int:
    return sum(run.size for run in selection)


def has_zeros(selection: Selection) -> bool:
    return any(run.start is None for run in selection)


def is_strided_slice(selection: Selection) -> bool:
    return len(selection) == 1 and not has_zeros(selection)


def joined(runs: Iterable[Run]) -> Selection:
    """The same points in as few runs as their order allows."""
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
    return (
        Run(size, first.start, step)
        if follows and (second.size == 1 or second.step == step)
        else None
    )


def padded(size: int, low: int, high: int) -> Selection:
    """Negative widths crop."""
    line = joined([Run(low, None), Run(size, 0), Run(high, None)])
    return composed((Run(low + size + high, max(-low, 0)),), line)


def follow(selection: Selection, indices: Run) -> Run:
    """Where the first of those points come from: as many of them as make one run."""
    if (offset := indices.start) is None:
        return indices
    for run in selection:
        if offset < run.size:
            break
        offset -= run.size
    room = run.size - 1 - offset if indices.step > 0 else offset
    start = None if run.start is None else run.start + offset * run.step
    return Run(min(indices.size, room // abs(indices.step) + 1), start, indices.step * run.step)


def composed(outer: Selection, inner: Selection) -> Selection:
    """Selects with `inner`, and then from that with `outer`."""

    def runs() -> Iterator[Run]:
        for size, start, step in outer:
            while size > 0:
                yield (run := follow(inner, Run(size, start, step)))
                size, start = size - run.size, None if start is None else start + run.size * step

    return joined(runs())


def without_zeros(selection: Selection) -> Selection:
    return joined(run for run in selection if run.start is not None)


def _placed(selection: Selection) -> Iterator[tuple[int, Run]]:
    """Each run that is not zeros, after its position in the result."""
    position = 0
    for run in selection:
        if run.start is not None:
            yield position, run
        position += run.size


def filled(selection: Selection) -> Selection:
    """The positions in the result that are not zeros."""
    return joined(Run(run.size, position) for position, run in _placed(selection))


def covered(*selections: Selection) -> Selection:
    """In ascending order, the indices that they use, and those that their steps skip."""
    spans = sorted(
        sorted((start, start + (size - 1) * step))
        for selection in selections
        for size, start, step in selection
        if start is not None
    )
    runs, end = [], 0
    for first, last in spans:
        runs.append(Run(last + 1 - max(first, end), max(first, end)))
        end = max(end, last + 1)
    return joined(runs)


def overlap(first: Selection, second: Selection) -> bool:
    return size_of(covered(first, second)) < size_of(covered(first)) + size_of(covered(second))


def restored(ascending: Selection, size: int) -> Selection:
    """Puts the points that `ascending` has selected back among zeros."""
    runs, end = [], 0
    for position, (count, start, _) in _placed(ascending):
        assert start is not None
        runs += [Run(start - end, None), Run(count, position)]
        end = start + count
    return joined([*runs, Run(size - end, None)])


def overlaid(first: Selection, second: Selection) -> Selection:
    """Each is zeros wherever the other is not."""
    runs, end = [], 0
    for position, run in sorted([*_placed(first), *_placed(second)]):
        runs += [Run(position - end, None), run]
        end = position + run.size
    return joined([*runs, Run(size_of(first) - end, None)])
