"""Plans a distributed transform: local transforms between the fewest all-to-all exchanges."""

import functools
import itertools
import math
from collections.abc import Hashable, Iterator

from jaxops._distributed.exchanges import Exchanges, Node
from jaxops._distributed.problem import Layout, Problem, State

# Padding an axis to make it divisible may add this much, unless nothing else works. More would
# cost more memory than the exchange that it saves is worth.
_MODEST_PADDING = 1.06

# How many more choices to look at, for a plan that sends less, once one has reached a given goal.
# It is a count and not a time, since every process must arrive at the same plan.
_SEARCH_BUDGET = 8000

# Among more equally good paths than this, those that differ only in names count as one.
_MANY_TIES = 100

# Amounts sent that differ by less than this share differ by rounding alone.
_ROUNDING = 1e-9

Path = tuple[Node, ...]


@functools.lru_cache(maxsize=256)
def plan(problem: Problem) -> tuple[State, ...] | None:
    """The states from start to finish, with the fewest exchanges and then the fewest bytes."""
    for max_padding in (_MODEST_PADDING, math.inf):
        if path := _shortest_path(Exchanges(problem, max_padding)):
            return _states(problem, path)
    return None


def _shortest_path(exchanges: Exchanges) -> Path | None:
    """Tries one exchange, then two, and so on."""
    start = exchanges.start
    if exchanges.is_finished(start):
        return (start,)
    # The bounds never need more than an exchange for each axis, and one to end in the right layout.
    enough = len(exchanges.problem.axes) + 1
    least = next((n for n in range(1, enough + 1) if exchanges.bounds.can_finish(start.done, n)), 0)
    if not least:
        return None
    # Only a visit to every node shows that there is no plan. That is slow, so it goes no faster
    # than the searches, and starts once they have failed twice.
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
        """Breaks ties by a fixed rule, because users keep arrays in the layout that it picks.

        Of two paths to one node, that which has sent less before its last exchange wins. Any other
        tie goes to the path that sorts first.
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
    """Nodes with one key have the same future. Without a goal, only the mesh axes' sizes count."""
    if problem.goal:
        return node
    return tuple(tuple(map(problem.shards, stack)) for stack in node.stacks), *node[1:]


def _visit_all(exchanges: Exchanges, plenty: int) -> Iterator[Node]:
    """Every node that can be reached. With `plenty` of exchanges left, none is skipped."""
    pending, seen = [exchanges.start], set()
    while pending:
        for _, node in exchanges.successors(pending.pop(), plenty, lambda sent: True):
            yield node
            if (key := _key(exchanges.problem, node)) not in seen:
                seen.add(key)
                pending.append(node)


def _states(problem: Problem, path: Path) -> tuple[State, ...]:
    """Orders each group of mesh axes, working back from the end: who stays longer goes first."""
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
