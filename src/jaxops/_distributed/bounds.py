"""Lower bounds on the remaining cost of a plan, which let the planner skip most layouts."""

import functools
import itertools
import math

from jaxops._distributed.problem import Problem, splits


class Bounds:
    """Computes lower bounds from a relaxed problem, in which one exchange reaches any layout.

    The layout only has to fit on the array's axes. A state of that problem is just the set of axes
    that have been transformed, so there are few states.
    """

    def __init__(self, problem: Problem, max_padding: float) -> None:
        self._problem, self._max_padding = problem, max_padding
        self._sizes = sorted(problem.shards((name,)) for name in sum(problem.start, ()))
        self._devices = math.prod(self._sizes)
        # Mesh axes can only move to array axes that have room for them before the exchange, which
        # limits the number of devices in one exchange.
        room = math.prod(map(self._capacity, problem.in_shape, problem.out_shape))
        self._largest_group = min(self._devices, room // self._devices)
        self.can_finish = functools.cache(self._can_finish)
        self._has_room = functools.cache(self._find_room)
        self._least_shard = functools.cache(self._find_least_shard)
        # A plan can end only if all mesh axes fit without padding on all array axes but one. That
        # one is the last to be transformed or to drop its padding, so it must be unsplit.
        shape = problem.out_shape
        self._can_end = any(
            self._has_room(shape[:i] + shape[i + 1 :], 1) for i in range(len(shape))
        )

    def least_sent(self, done: tuple[int, ...], shards_to_move: int, exchanges: int) -> float:
        """Returns a lower bound on the elements that a device sends in the remaining exchanges.

        `shards_to_move` is the product of the sizes of the mesh axes that must still move.

        An exchange among `g` devices sends `1 - 1 / g` of a shard. So it is cheapest to move as
        much as possible in a few exchanges, and only the smallest mesh axis in the others.
        """
        if shards_to_move > self._largest_group**exchanges:
            return math.inf
        least, left, shares = self._sizes[0], float(shards_to_move), 0.0
        for later in reversed(range(exchanges)):
            group = max(least, min(self._largest_group, left / least**later))
            shares += 1 - 1 / group
            left /= group
        return self._least_shard(done) * shares

    def _capacity(self, *extents: int) -> int:
        """Returns the most shards that an array axis can be split into, at any of these sizes."""
        counts = {1}
        for size in self._sizes:
            counts |= {count * size for count in counts}
        return max(c for c in counts for n in extents if splits(n, c, self._max_padding))

    def _find_least_shard(self, done: tuple[int, ...]) -> float:
        problem = self._problem
        sizes = (min(problem.extent(axis, done), n) for axis, n in enumerate(problem.out_shape))
        return math.prod(sizes) / self._devices

    def _can_finish(self, done: tuple[int, ...], exchanges: int) -> bool:
        """Returns False if this many exchanges are certainly too few, and otherwise True."""
        problem = self._problem
        left = [axis for axis in problem.axes if axis not in done]
        if left and not self._can_end:
            return False
        if problem.goal is None:
            others = tuple(n for axis, n in enumerate(problem.out_shape) if axis not in left)
            ends_next = self._has_room(tuple(sorted(others)), 1)
        else:
            ends_next = not any(problem.goal[axis] for axis in left)
        if exchanges <= 1 or ends_next:
            return ends_next if exchanges else not left
        extents = [problem.extent(axis, done) for axis in range(len(problem.start))]
        for count in range(len(left), 0, -1):
            for whole in itertools.combinations(left, count):
                after = problem.transformed(done, whole)
                others = tuple(sorted(n for axis, n in enumerate(extents) if axis not in whole))
                if (
                    len(after) == len(done) + count
                    and self._has_room(others, self._max_padding)
                    and self.can_finish(after, exchanges - 1)
                ):
                    return True
        return False

    def _find_room(self, extents: tuple[int, ...], max_padding: float) -> bool:
        """Returns whether all the mesh axes fit on array axes of these sizes."""

        @functools.cache
        def fits(placed: int, axes: tuple[tuple[int, int], ...]) -> bool:
            if placed == len(self._sizes):
                return True
            for i, (extent, shards) in enumerate(axes):
                shards *= self._sizes[-1 - placed]
                if splits(extent, shards, max_padding) and fits(
                    placed + 1, tuple(sorted((*axes[:i], (extent, shards), *axes[i + 1 :])))
                ):
                    return True
            return False

        return fits(0, tuple((extent, 1) for extent in extents))
