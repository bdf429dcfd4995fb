"""A graph: the inputs and results of one cluster, and all the nodes between them."""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

from jaxops._compiler.ir.nodes import (
    Concatenate,
    Elementwise,
    Fourier,
    Node,
    Reduce,
    Reindex,
    Reshape,
    Stack,
    Stored,
    is_selection,
)
from jaxops._compiler.target import Target


@dataclasses.dataclass(frozen=True, eq=False)
class Graph:
    inputs: tuple[Node, ...]
    results: tuple[Node, ...]
    target: Target

    @functools.cached_property
    def nodes(self) -> Sequence[Node]:
        """Every node that the results depend on, each after its operands."""
        order: list[Node] = []
        seen: set[Node] = set()
        pending = [(node, False) for node in reversed(self.results)]
        while pending:
            node, is_ready = pending.pop()
            if is_ready:
                order.append(node)
            elif node not in seen:
                seen.add(node)
                pending += [(node, True), *((x, False) for x in reversed(node.operands))]
        return order

    @functools.cached_property
    def users(self) -> dict[Node, list[Node]]:
        users: dict[Node, list[Node]] = {node: [] for node in self.nodes}
        for node in self.nodes:
            for x in dict.fromkeys(node.operands):
                users[x].append(node)
        return users

    @functools.cached_property
    def transforms(self) -> Sequence[Fourier]:
        return [node for node in self.nodes if isinstance(node, Fourier)]

    @functools.cached_property
    def downstream(self) -> set[Node]:
        """The transforms that may yet fuse, and what is computed from them without XLA's help."""
        found: set[Node] = set()
        for node in self.nodes:
            if isinstance(node, Fourier) or (
                _is_plain(node) and not found.isdisjoint(node.operands)
            ):
                found.add(node)
        return found

    @functools.cached_property
    def upstream(self) -> set[Node]:
        """The transforms that may yet fuse, and what they are computed from without XLA's help."""
        found: set[Node] = set(self.transforms)
        for node in reversed(self.nodes):
            if node in found and (_is_plain(node) or isinstance(node, Fourier)):
                found.update(node.operands)
        return found

    def with_results(self, results: Sequence[Node]) -> "Graph":
        return (
            self if tuple(results) == self.results else Graph(self.inputs, (*results,), self.target)
        )


def _is_plain(node: Node) -> bool:
    return isinstance(node, Elementwise | Reindex | Reshape | Reduce | Stack | Concatenate | Stored)


def follows_a_transform(node: Node, earlier: set[Node]) -> bool:
    """Whether the node is a transform, or a step on one of the `earlier` nodes that follow one."""
    is_step = isinstance(node, Elementwise) or is_selection(node)
    return isinstance(node, Fourier) or (is_step and not earlier.isdisjoint(node.operands))


_Item = TypeVar("_Item", bound=Hashable)


def connected(
    starts: Iterable[_Item], neighbours: Callable[[_Item], Iterable[_Item]]
) -> Iterator[list[_Item]]:
    """Yields each connected component that has one of the `starts`, in breadth-first order."""
    seen: set[_Item] = set()
    for first in (x for x in starts if x not in seen):
        seen.add(first)
        members = [first]
        for member in members:
            new = [x for x in dict.fromkeys(neighbours(member)) if x not in seen]
            seen.update(new)
            members += new
        yield members
