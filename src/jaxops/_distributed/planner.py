"""Plans a distributed transform: local transforms between the fewest all-to-all exchanges."""

import functools
import itertools
import math
from collections.abc import Hashable, Iterator

from jaxops._distributed.exchanges import Exchanges, Node
from jaxops._distributed.problem import Layout, Problem, State

# Padding may grow an axis by this factor to make it divisible, and by more only if nothing else
# works. More padding would cost more memory than the exchange that it saves is worth.
_MODEST_PADDING = 1.06

# Once a plan has reached a given goal, the search examines this many more choices for a plan that
# sends less. The budget is a count and not a time, since every process must arrive at the same
# plan.
_SEARCH_BUDGET = 8000

# If more paths than this are equally good, those that differ only in the names of mesh axes are
# merged.
_MANY_TIES = 100

# Two amounts sent count as equal if their relative difference is below this tolerance.
_ROUNDING = 1e-9

Path = tuple[Node, ...]


@functools.lru_cache(maxsize=256)
def plan(problem: Problem) -> tuple[State, ...] | None:
    """Returns the states of the plan with the fewest exchanges, and then the fewest bytes.

    The result is None if the problem has no plan.
    """
    for max_padding in (_MODEST_PADDING, math.inf):
        if path := _shortest_path(Exchanges(problem, max_padding)):
            return _states(problem, path)
    return None


def _shortest_path(exchanges: Exchanges) -> Path | None:
    """Returns the best path by iterative deepening on the exchanges, or None if there is none."""
    start = exchanges.start
    if exchanges.is_finished(start):
        return (start,)
    # The relaxed problem of the bounds needs at most one exchange for each axis, and one more to
    # end in the right layout.
    enough = len(exchanges.problem.axes) + 1
    least = next((n for n in range(1, enough + 1) if exchanges.bounds.can_finish(start.done, n)), 0)
    if not least:
        return None
    # Only a visit to every node can prove that there is no plan. That visit is slow, so it starts
    # once two searches have failed, and then does only as much work as each failed search did.
    visits = _visit_all(exchanges, plenty=enough + 1)
    count, solvable = least, False
    while not (search := _Search(exchanges, count)).path:
        deadline = exchanges.work + search.work
        while count > least and not solvable and exchanges.work <= deadline:
            if (node := next(visits, None)) is None:
                return None
            solvable = exchanges.is_finished(node)
        count += 1
    return search.path if exchanges.problem.goal else search.first_of_the_cheapest()


class _Search:
    """Finds the cheapest path of `count` exchanges, depth first, given that none is shorter."""

    def __init__(self, exchanges: Exchanges, count: int) -> None:
        self._exchanges, self._count = exchanges, count
        self._best: dict[Hashable, tuple[int, float]] = {}
        self._deadline = self._sent = math.inf
        self.path: Path | None = None
        before = exchanges.work
        self._extend((exchanges.start,), 0.0)
        self.work = exchanges.work - before

    def _extend(self, path: Path, sent: float) -> None:
        exchanges, later = self._exchanges, self._count - len(path)
        if later < 0:
            if exchanges.problem.goal and not self.path:
                self._deadline = exchanges.work + _SEARCH_BUDGET
            self.path, self._sent = path, sent
            return

        def affordable(more: float) -> bool:
            return sent + more < self._sent * (1 - _ROUNDING) and exchanges.work < self._deadline

        for more, node in exchanges.successors(path[-1], later, affordable):
            key, cost = _key(exchanges.problem, node), (len(path), sent + more)
            if key not in self._best or cost < self._best[key]:
                self._best[key] = cost
                self._extend((*path, node), sent + more)

    def first_of_the_cheapest(self) -> Path:
        """Returns the cheapest path that a fixed rule picks among those that tie.

        The rule is fixed because users store arrays in the layout that it picks. Of two paths to
        one node, the one that has sent less before its last exchange wins. Any other tie goes to
        the path that sorts first.
        """
        exchanges = self._exchanges
        paths: list[tuple[float, Path]] = [(0.0, (exchanges.start,))]
        for count in range(1, self._count + 1):
            reached: dict[Node, tuple[float, Path]] = {}
            for sent, path in paths:
                affordable = (self._sent * (1 + _ROUNDING) - sent).__ge__
                for more, node in exchanges.successors(path[-1], self._count - count, affordable):
                    best = self._best.get(_key(exchanges.problem, node), (count, math.inf))
                    if (count, (sent + more) * (1 - _ROUNDING)) > best:
                        continue
                    if node not in reached or sent + more < reached[node][0]:
                        reached[node] = (sent + more, (*path, node))
            paths = sorted(reached.values())
            if len(paths) > _MANY_TIES:
                first = {_key(exchanges.problem, tie[1][-1]): tie for tie in reversed(paths)}
                paths = sorted(first.values())
        return paths[0][1]


def _key(problem: Problem, node: Node) -> Hashable:
    """Returns a key that is equal for nodes whose remaining plans cost the same.

    If the problem has no goal, only the sizes of the mesh axes matter, and not their names.
    """
    if problem.goal:
        return node
    return tuple(tuple(map(problem.shards, stack)) for stack in node.stacks), *node[1:]


def _visit_all(exchanges: Exchanges, plenty: int) -> Iterator[Node]:
    """Yields every node that can be reached from the start.

    `plenty` is a number of remaining exchanges that is so large that the bounds prune nothing.
    """
    pending, seen = [exchanges.start], set()
    while pending:
        for _, node in exchanges.successors(pending.pop(), plenty, lambda sent: True):
            yield node
            if (key := _key(exchanges.problem, node)) not in seen:
                seen.add(key)
                pending.append(node)


def _states(problem: Problem, path: Path) -> tuple[State, ...]:
    """Turns a path into states, by fixing the order of the mesh axes within each group.

    The order is found backwards from the end: a mesh axis that stays longer is more major.
    """
    layout: Layout = problem.goal or tuple(sum(stack, ()) for stack in path[-1].stacks)
    states = []
    for node in reversed(path):
        before = []
        for stack, later in zip(node.stacks, layout, strict=True):
            names = tuple(itertools.chain(*stack))
            staying = later[: len(names)]
            before.append(staying + tuple(name for name in names if name not in staying))
        layout = tuple(before)
        states.append(State(layout, node.done))
    return tuple(reversed(states))
