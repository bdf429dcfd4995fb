"""Tests the planner of exchanges against an exhaustive search. The tests need no devices."""

import heapq
import itertools
import math

import jax
import numpy as np
import pytest
from support import seeds

from jaxops import distributed
from jaxops._distributed.planner import plan
from jaxops._distributed.problem import Problem


def layout_of(text):
    """Parses a layout: "ab|c|" has mesh axes a and b on array axis 0, c on 1, and none on 2."""
    return text and tuple(map(tuple, text.split("|")))


def every_layout(names, rank):
    for order in itertools.permutations(names):
        for cuts in itertools.combinations_with_replacement(range(len(names) + 1), rank - 1):
            yield tuple(order[i:j] for i, j in itertools.pairwise((0, *cuts, len(names))))


def share_sent(problem, before, after):
    """Returns the share of a shard that an exchange sends, or None if there is no such exchange."""
    pairs = list(zip(before, after, strict=True))
    if any(old[: len(new)] != new[: len(old)] for old, new in pairs):
        return None
    return 1 - 1 / problem.shards(sum((new[len(old) :] for old, new in pairs), ()))


def least_cost(problem):
    """Returns the fewest exchanges and shards sent for a complex transform without padding."""
    layouts = [
        layout
        for layout in every_layout(sum(problem.start, ()), len(problem.start))
        if all(n % problem.shards(a) == 0 for n, a in zip(problem.in_shape, layout, strict=True))
    ]
    queue, seen = [(0, 0.0, problem.start, problem.axes)], set()
    while queue:
        count, sent, layout, left = heapq.heappop(queue)
        left = tuple(axis for axis in left if layout[axis])
        if not left and problem.goal in (None, layout):
            return count, sent
        if (layout, left) not in seen:
            seen.add((layout, left))
            for after in layouts:
                if share := share_sent(problem, layout, after):
                    heapq.heappush(queue, (count + 1, sent + share, after, left))
    return None


@pytest.mark.parametrize("seed", seeds(4))
def test_no_plan_is_cheaper(seed):
    rng = np.random.default_rng(seed)
    for _ in range(15):
        mesh = tuple(zip("abc", rng.choice([2, 2, 4], 3).tolist(), strict=True))
        rank = int(rng.integers(2, 5))
        layouts = list(every_layout("abc", rank))
        start, goal = (layouts[i] for i in rng.integers(len(layouts), size=2))
        shape = tuple(
            max(math.prod(dict(mesh)[a] for a in names) for names in pair) << int(rng.integers(3))
            for pair in zip(start, goal, strict=True)
        )
        axes = tuple(rng.permutation(rank)[: rng.integers(1, rank + 1)].tolist())
        goal = [None, start, goal][rng.integers(3)]
        problem = Problem(mesh, shape, shape, axes, None, None, start, goal)
        if expected := least_cost(problem):
            path = [state.layout for state in plan(problem)]
            shares = [share_sent(problem, *pair) for pair in itertools.pairwise(path)]
            assert (len(shares), sum(shares)) == expected, problem
            assert path[0] == start and goal in (None, path[-1])


@pytest.mark.parametrize(
    ("shape", "start", "goal", "exchanges"),
    [
        ((16, 64, 64, 64, 3), "a|b|c|d|", "a|b|c|d|", 3),
        ((16, 64, 64, 64, 3), "ab|cd|e|f|", "ab|cd|e|f|", 3),
        ((64,) * 6, "a|b|c|d|e|f", "a|b|c|d|e|f", 3),
        ((64,) * 6, "a|b|c|d|e|f", None, 2),
        ((64,) * 7, "abcdef||||||", None, 1),
        ((8, 8, 8), "ab|cd|ef", "ab|cd|ef", 5),
        ((4, 4, 4), "ab|cd|ef", None, None),
        ((2, 6, 16), "b|f|acde", "b|f|acde", None),
    ],
    ids=str,
)
def test_many_mesh_axes(shape, start, goal, exchanges):
    mesh = tuple((name, 2) for name in "abcdef")
    axes = tuple(range(len(shape)))
    states = plan(Problem(mesh, shape, shape, axes, None, None, layout_of(start), layout_of(goal)))
    assert (states and len(states) - 1) == exchanges


@pytest.mark.parametrize(
    ("shape", "start", "real", "best"),
    [
        ((16, 16, 16), "ab|c|d", False, "|abcd|"),
        ((16, 16, 16), "abcd||", True, "|abcd|"),
        ((8, 8, 8, 8), "a|b|c|d", False, "a|bcd||"),
        ((4, 8, 30), "a|bc|d", True, "||abcd"),
    ],
    ids=str,
)
def test_ties_are_always_broken_alike(shape, start, real, best):
    """The choice among equal plans must not change, since users store spectra in its layout."""
    mesh = jax.sharding.AbstractMesh((2, 2, 2, 2), tuple("abcd"))
    spec, expected = (
        jax.P(*(names or None for names in layout_of(text))) for text in (start, best)
    )
    assert distributed.best_spectrum_spec(shape, mesh=mesh, spec=spec, real=real) == expected
