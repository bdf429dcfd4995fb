"""Lists the exchanges that are worth trying from a layout.

An exchange takes mesh axes off the minor ends of some array axes and puts them on the minor ends of
others. Trying every order of the mesh axes that move would take factorial time, so:

- With a goal, mesh axes that arrive on an array axis together form a group, whose order is left
  open. Any of its members can leave first, and the order follows once the plan is complete.
- Without one, mesh axes of one size are interchangeable, so they arrive in the order of their
  names. Each is a group of its own.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from jaxops._distributed.bounds import Bounds
from jaxops._distributed.problem import Problem, splits

Names = tuple[str, ...]
Stack = tuple[Names, ...]  # The groups of mesh axes on one array axis, major first.


class Node(NamedTuple):
    """A `State` in the making."""

    stacks: tuple[Stack, ...]
    done: tuple[int, ...]
    extents: tuple[int, ...]  # Global, with the padding of the axes that are split.


class _AxisBound(NamedTuple):
    """What one array axis still needs, at least."""

    exchanges: int
    shards_to_move: int  # The product of the sizes of the mesh axes that leave, once for each move.


class _Departure(NamedTuple):
    """The first half of an exchange: what stays on each array axis, and what leaves."""

    least_sent: float  # In this exchange and all later ones.
    staying: tuple[Stack, ...]
    moving: Names


class Exchanges:
    def __init__(self, problem: Problem, max_padding: float) -> None:
        self.problem, self.bounds = problem, Bounds(problem, max_padding)
        self._max_padding = max_padding
        self._devices = problem.shards(sum(problem.start, ()))
        self._axis_bound = functools.cache(self._find_axis_bound)
        self._arrivals = functools.cache(self._find_arrivals)
        self._options = functools.cache(self._find_options)
        stacks = tuple(tuple((name,) for name in names) for names in problem.start)
        self.start = self._settled(stacks, (), problem.in_shape)
        self.work = 0  # How many choices have been looked at.

    def is_finished(self, node: Node) -> bool:
        return len(node.done) == len(self.problem.axes) and not any(
            bound.exchanges for bound in self._axis_bounds(node)
        )

    def least_sent(self, node: Node, exchanges: int) -> float:
        shards = math.prod(bound.shards_to_move for bound in self._axis_bounds(node))
        return self.bounds.least_sent(node.done, shards, exchanges)

    def successors(
        self, node: Node, later: int, affordable: Callable[[float], bool]
    ) -> Iterator[tuple[float, Node]]:
        """Each next node, with the elements that one device sends to reach it.

        Args:
            node: where the exchange starts.
            later: how many exchanges may follow it.
            affordable: whether a plan may still send that much from `node` on.
        """
        for least_sent, staying, moving in sorted(self._departures(node, later)):
            group = self.problem.shards(moving)
            for stacks, extents in self._placements(node, staying, moving, later):
                if not affordable(least_sent):
                    return
                self.work += 1
                sent = math.prod(extents) / self._devices * (group - 1) / group
                after = self._settled(stacks, node.done, extents)
                if self.bounds.can_finish(after.done, later) and affordable(
                    sent + self.least_sent(after, later)
                ):
                    yield sent, after

    def _settled(
        self, stacks: tuple[Stack, ...], done: tuple[int, ...], extents: tuple[int, ...]
    ) -> Node:
        """Transforms the axes that are whole, and drops their padding."""
        done = self.problem.transformed(done, (i for i, stack in enumerate(stacks) if not stack))
        extents = tuple(
            n if stacks[axis] else self.problem.extent(axis, done) for axis, n in enumerate(extents)
        )
        return Node(stacks, done, extents)

    def _axis_bounds(self, node: Node) -> Iterator[_AxisBound]:
        for axis, (stack, extent) in enumerate(zip(node.stacks, node.extents, strict=True)):
            yield self._axis_bound(axis, stack, axis in node.done, extent)

    def _find_axis_bound(self, axis: int, stack: Stack, is_done: bool, extent: int) -> _AxisBound:
        problem, names = self.problem, sum(stack, ())
        goal = names if problem.goal is None else problem.goal[axis]
        settled = 0  # How many mesh axes can stay for good.
        if (is_done or axis not in problem.axes) and extent == problem.out_shape[axis]:
            for group in stack:
                wanted = goal[settled : settled + len(group)]
                matches = len(list(itertools.takewhile(group.__contains__, wanted)))
                settled += matches
                if matches < len(group):
                    break
        must_receive = problem.goal is not None and settled < len(goal)
        shards = problem.shards(names) // problem.shards(goal[:settled])
        if must_receive:
            # Those that belong on this axis have to leave and come back.
            shards *= problem.shards(tuple(name for name in goal[settled:] if name in names))
        return _AxisBound((settled < len(names)) + must_receive, shards)

    def _departures(self, node: Node, later: int) -> Iterator[_Departure]:
        problem = self.problem
        choices = [
            self._options(axis, stack, axis in node.done, node.extents[axis], later)
            for axis, stack in enumerate(node.stacks)
        ]
        shard = math.prod(node.extents) / self._devices
        waiting = {axis for axis in problem.axes if not node.stacks[axis]}.difference(node.done)
        for choice in itertools.product(*choices):
            self.work += 1
            staying, leaving, shards = zip(*choice, strict=True)
            if not (moving := tuple(sorted(sum(leaving, ())))):
                continue
            done = problem.transformed(node.done, (i for i, s in enumerate(staying) if not s))
            # An axis that is whole and waits for its turn may yet be split by this exchange.
            if not waiting.isdisjoint(done):
                done = node.done
            elif not self.bounds.can_finish(done, later):
                continue
            sent = shard * (1 - 1 / problem.shards(moving))
            rest = self.bounds.least_sent(done, math.prod(shards), later)
            yield _Departure(sent + rest, staying, moving)

    def _find_options(
        self, axis: int, stack: Stack, is_done: bool, extent: int, later: int
    ) -> list[tuple[Stack, Names, int]]:
        """What may stay on an axis, what then leaves it, and how many shards must leave later."""
        options: list[tuple[Stack, Names, int]] = []
        if (bound := self._axis_bound(axis, stack, is_done, extent)).exchanges <= later + (
            bound.shards_to_move == 1  # Then it only has to receive, which it may do now.
        ):
            options.append((stack, (), bound.shards_to_move))
        for depth, group in enumerate(stack):
            for part in _subsets(group)[:-1]:
                staying = (*stack[:depth], part) if part else stack[:depth]
                leaving = tuple(name for name in sum(stack[depth:], ()) if name not in part)
                bound = self._axis_bound(axis, staying, is_done, extent)
                if bound.exchanges <= later:
                    options.append((staying, leaving, bound.shards_to_move))
        return options

    def _placements(
        self, node: Node, staying: tuple[Stack, ...], moving: Names, later: int
    ) -> Iterator[tuple[tuple[Stack, ...], tuple[int, ...]]]:
        """The second half of an exchange: the stacks and extents once `moving` has arrived."""
        dead_ends = set()

        def place(axis: int, names: Names) -> Iterator[tuple[tuple[Stack, ...], tuple[int, ...]]]:
            if axis == len(staying):
                yield from () if names else [((), ())]
                return
            if (axis, names) in dead_ends:
                return
            stack, extent, found = staying[axis], node.extents[axis], False
            # An axis cannot both give and receive.
            arrivals = (
                self._arrivals(axis, stack, axis in node.done, extent, names, later)
                if stack == node.stacks[axis]
                else [(stack, extent, names)]
            )
            for after, padded, rest in arrivals:
                for stacks, extents in place(axis + 1, rest):
                    found = True
                    yield (after, *stacks), (padded, *extents)
            if not found:
                dead_ends.add((axis, names))

        return place(0, moving)

    def _find_arrivals(
        self, axis: int, stack: Stack, is_done: bool, extent: int, names: Names, later: int
    ) -> list[tuple[Stack, int, Names]]:
        """Each way for an axis to take some of `names`: its stack, its extent and the rest."""
        arrivals = []
        for groups in self._orders(names):
            after, taken = stack + groups, sum(groups, ())
            shards = self.problem.shards(sum(after, ()))
            # An axis that is split already cannot be padded, since that would shift its shards.
            if not splits(extent, shards, 1 if stack else self._max_padding):
                continue
            padded = extent + -extent % shards
            if self._axis_bound(axis, after, is_done, padded).exchanges <= later:
                arrivals.append((after, padded, tuple(n for n in names if n not in taken)))
        return arrivals

    def _orders(self, names: Names) -> Iterator[Stack]:
        """The groups in which some of `names` can arrive on one axis."""
        yield ()
        if self.problem.goal is not None:
            yield from ((group,) for group in _subsets(names)[1:])
            return
        first_of_size = {self.problem.shards((name,)): name for name in reversed(names)}
        for name in first_of_size.values():
            for others in self._orders(tuple(n for n in names if n != name)):
                yield ((name,), *others)


def _subsets(names: Names) -> list[Names]:
    """From the empty one to the whole."""
    return [some for n in range(len(names) + 1) for some in itertools.combinations(names, n)]
