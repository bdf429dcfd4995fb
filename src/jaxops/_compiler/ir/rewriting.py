"""The rewrite driver. It builds a new graph from the old one, node by node, operands first."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.nodes import Node

Uses = Mapping[Node, int]  # How many operands and results of the current graph each node is.
# A rule returns an equivalent node to take the given one's place, or None if it does not apply.
Rule = Callable[[Node, Uses], Node | None]


def with_operands(node: Node, operands: Sequence[Node]) -> Node:
    is_same = tuple(operands) == node.operands
    return node if is_same else dataclasses.replace(node, operands=tuple(operands))


def rebuild(graph: Graph, visit: Callable[[Node, tuple[Node, ...]], Node]) -> Graph:
    """Replaces each node by `visit(node, operands)`, given the replacements of its operands."""
    made: dict[Node, Node] = {}
    for node in graph.nodes:
        made[node] = visit(node, tuple(made[x] for x in node.operands))
    return graph.with_results([made[x] for x in graph.results])


def rewrite(graph: Graph, *rules: Rule) -> Graph:
    """Applies the first rule that fires to each node, and again to its result until none does."""
    uses = Counter([*graph.results, *(x for node in graph.nodes for x in node.operands)])

    def visit(old: Node, operands: tuple[Node, ...]) -> Node:
        node = with_operands(old, operands)
        uses[node] = uses.pop(old)
        while new := next(filter(None, (rule(node, uses) for rule in rules)), None):
            count = uses[node]
            _change_uses(new, count, uses)
            _change_uses(node, -count, uses)
            node = new
        return node

    return rebuild(graph, visit)


def _change_uses(root: Node, change: int, uses: Counter[Node]) -> None:
    """Updates the counts as in reference counting: only a node that is used uses its operands."""
    pending = [(root, change)]
    while pending:
        node, change = pending.pop()
        was_used = uses[node] > 0
        uses[node] += change
        if was_used != (uses[node] > 0):
            pending += ((x, -1 if was_used else 1) for x in node.operands)
