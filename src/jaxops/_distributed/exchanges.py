"""Lists the exchanges that are worth trying from a layout.

An exchange takes mesh axes off the minor ends of some array axes and puts them on the minor ends of
others. Trying every order of the mesh axes that move would take factorial time, so:

- If the problem has a goal layout, mesh axes that arrive on an array axis together form a group,
  whose order is left open. Any of its members can leave first, and the order follows once the plan
  is complete.
- If it has no goal, mesh axes of equal size are interchangeable, so they arrive in the order of
  their names. Each is a group of its own.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from jaxops._distributed.bounds import Bounds
from jaxops._distributed.problem import Problem, splits

Names = tuple[str, ...]
Stack = tuple[Names, ...]  # A stack lists the groups of mesh axes on one array axis, major first.


class Node(NamedTuple):
    """A state of the search. Unlike a `State`, it leaves the order within each group open."""

    stacks: tuple[Stack, ...]
    done: tuple[int, ...]
    # The extents are those of the whole array, and include the padding of the axes that are split.
    extents: tuple[int, ...]


class _AxisBound(NamedTuple):
    """A lower bound on the work that one array axis still needs."""

    exchanges: int
    # This is the product of the sizes of the mesh axes that must leave, counted once for each move.
    shards_to_move: int


class _Departure(NamedTuple):
    """The first half of an exchange: what stays on each array axis, and what leaves."""

    least_sent: float  # This lower bound covers the present exchange and all later ones.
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
        # `work` counts the choices examined so far, as a deterministic measure of search time.
        self.work = 0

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
        """Yields a pair for each possible exchange: the elements a device sends, and the new node.

        Args:
            node: the node at which the exchange starts.
            later: how many exchanges may follow it.
            affordable: returns whether a plan may still send a given amount from `node` on.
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
        """Returns the node whose unsplit axes are transformed and have lost their padding."""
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
        settled = 0  # `settled` counts the mesh axes that never have to leave this array axis.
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
            # Mesh axes that belong on this array axis but are out of place must leave and come
            # back, so they count twice.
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
            # An unsplit axis that must wait for another to be transformed may be split again by
            # this exchange, so no progress is assumed.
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
        """Returns the choices for one array axis in the first half of an exchange.

        Each choice holds the mesh axes that stay, those that leave, and the product of the sizes of
        those that must leave later.
        """
        options: list[tuple[Stack, Names, int]] = []
        if (bound := self._axis_bound(axis, stack, is_done, extent)).exchanges <= later + (
            # An axis that only has to receive can do so in this exchange.
            bound.shards_to_move == 1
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
        """Yields the stacks and extents for each way to place the mesh axes `moving`."""
        dead_ends = set()

        def place(axis: int, names: Names) -> Iterator[tuple[tuple[Stack, ...], tuple[int, ...]]]:
            if axis == len(staying):
                yield from () if names else [((), ())]
                return
            if (axis, names) in dead_ends:
                return
            stack, extent, found = staying[axis], node.extents[axis], False
            # An array axis cannot both give and receive mesh axes in one exchange.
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
        """Returns each way for an array axis to receive some of the mesh axes `names`.

        Each way holds the axis's new stack, its padded extent and the names that are left over.
        """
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
        """Yields each sequence of groups in which some of `names` can arrive on one array axis."""
        yield ()
        if self.problem.goal is not None:
            yield from ((group,) for group in _subsets(names)[1:])
            return
        first_of_size = {self.problem.shards((name,)): name for name in reversed(names)}
        for name in first_of_size.values():
            for others in self._orders(tuple(n for n in names if n != name)):
                yield ((name,), *others)


def _subsets(names: Names) -> list[Names]:
    """Returns all subsets of `names` by size, from the empty one to the whole."""
    return [some for n in range(len(names) + 1) for some in itertools.combinations(names, n)]
