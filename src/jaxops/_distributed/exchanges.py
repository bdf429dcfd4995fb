"""Plans a distributed transform: local transforms between the fewest all-to-all exchanges.

An exchange takes mesh axes off the minor ends of some array axes and puts them on the minor ends of
others. An array axis can be transformed whenever no mesh axis is on it.
"""

import functools
import heapq
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

# For each array axis, the mesh axes that split it, major first.
Layout = tuple[tuple[str, ...], ...]

# Padding an axis to make it divisible may add this much, unless nothing else works. More would
# cost more memory than the exchange that it saves is worth.
_MODEST_PADDING = 1.06


class Problem(NamedTuple):
    mesh: tuple[tuple[str, int], ...]  # Names and sizes.
    in_shape: tuple[int, ...]
    out_shape: tuple[int, ...]
    axes: tuple[int, ...]
    first: int | None  # An axis that no other may be transformed before, or after.
    last: int | None
    start: Layout
    goal: Layout | None  # None for any that splits evenly.

    def shards(self, mesh_axes: tuple[str, ...]) -> int:
        return math.prod(dict(self.mesh)[name] for name in mesh_axes)


class State(NamedTuple):
    """The array after the local transforms that its layout allows."""

    layout: Layout
    done: tuple[int, ...]
    extents: tuple[int, ...]  # Global, with the padding of the axes that are split.


def _settle(problem: Problem, layout: Layout, done: tuple[int, ...], extents: list[int]) -> State:
    ready = {axis for axis in problem.axes if not layout[axis]}.union(done)
    if problem.first is not None and problem.first not in ready:
        ready = set()
    if len(ready) < len(problem.axes):
        ready.discard(problem.last)
    for axis, mesh_axes in enumerate(layout):
        if not mesh_axes:
            extents[axis] = (problem.out_shape if axis in ready else problem.in_shape)[axis]
    return State(layout, tuple(sorted(ready)), tuple(extents))


def _layouts_after_one_exchange(layout: Layout) -> Iterator[Layout]:
    for counts in itertools.product(*(range(len(mesh_axes) + 1) for mesh_axes in layout)):
        staying = [names[: len(names) - count] for names, count in zip(layout, counts, strict=True)]
        moving = [
            name for names, kept in zip(layout, staying, strict=True) for name in names[len(kept) :]
        ]
        targets = [axis for axis, count in enumerate(counts) if count == 0]
        for order in itertools.permutations(moving) if moving else ():
            for places in itertools.combinations_with_replacement(targets, len(order)):
                after = list(staying)
                for name, axis in zip(order, places, strict=True):
                    after[axis] += (name,)
                yield tuple(after)


def _successors(
    problem: Problem, state: State, max_padding: float
) -> Iterator[tuple[float, State]]:
    """Each next state, with the elements that one device sends to reach it."""
    devices = problem.shards(sum(state.layout, ()))
    for layout in _layouts_after_one_exchange(state.layout):
        extents, group = list(state.extents), 1
        for axis, (before, after) in enumerate(zip(state.layout, layout, strict=True)):
            if len(after) <= len(before):
                continue
            group *= problem.shards(after[len(before) :])
            extents[axis] += -extents[axis] % problem.shards(after)
            if extents[axis] > state.extents[axis] * (1 if before else max_padding):
                break
        else:
            sent = math.prod(extents) / devices * (group - 1) / group
            yield sent, _settle(problem, layout, state.done, extents)


@functools.lru_cache(maxsize=256)
def plan(problem: Problem) -> tuple[State, ...] | None:
    """The states from start to finish, with the fewest exchanges and then the fewest bytes."""
    start = _settle(problem, problem.start, (), list(problem.in_shape))
    for max_padding in (_MODEST_PADDING, math.inf):
        queue: list[tuple[int, float, tuple[State, ...]]] = [(0, 0.0, (start,))]
        best = {start: (0, 0.0)}
        while queue:
            count, sent, path = heapq.heappop(queue)
            state = path[-1]
            finished = len(state.done) == len(problem.axes) and state.extents == problem.out_shape
            if finished and problem.goal in (None, state.layout):
                return path
            if best[state] < (count, sent):
                continue
            for more, successor in _successors(problem, state, max_padding):
                cost = (count + 1, sent + more)
                if successor not in best or cost < best[successor]:
                    best[successor] = cost
                    heapq.heappush(queue, (*cost, (*path, successor)))
    return None
