"""Picks the nodes that each kernel which needs them computes for itself, rather than loads."""

from collections.abc import Mapping, Sequence

from jaxops._rewrite.fusion.grouping import Group, Grouping
from jaxops._rewrite.fusion.kernel import levels_of
from jaxops._rewrite.fusion.nodes import (
    AxisTransform,
    Elementwise,
    Node,
    OnLines,
    Selected,
    uniform_value,
)
from jaxops._rewrite.fusion.views import as_view

Users = Mapping[Node, Sequence[Node]]

# A longer chain of steps that several maps need is computed once, by XLA.
_MAX_REPEATED_DEPTH = 10
_MAX_RECOMPUTED_STEPS = 48  # Of one group.


def without_an_owner(
    order: Sequence[Node], groups: Sequence[Group], grouping: Grouping, users: Users
) -> set[Node]:
    results = set(grouping.results)
    # The maps that need each node, as far as it takes to tell one from several.
    maps: dict[Node, set[tuple[Group, int]]] = {}
    for group in groups:
        for node, level in levels_of(group).items():
            maps[node] = {(group, level - isinstance(node, OnLines))}
    candidates = []
    for node in reversed(order):
        is_in_memory = node in results or not all(
            y in grouping.owners or grouping.is_fusable(y) for y in users[node]
        )
        if node not in grouping.owners and grouping.is_fusable(node) and not is_in_memory:
            maps[node] = set([*{key for y in users[node] for key in maps.get(y, ())}][:2])
            candidates.append(node)

    depths: dict[Node, int] = {}
    shifted: set[Node] = set()  # Those with a selection beneath them.
    for node in reversed(candidates):
        depth = 1 + max(depths.get(x, 0) for x in node.operands)
        is_shifted = isinstance(node, Selected) or bool(shifted.intersection(node.operands))
        # Selections of selections would compute the same point again and again.
        is_nested = is_shifted and len(users[node]) > 1 and depth > 2
        if not is_nested and (depth <= _MAX_REPEATED_DEPTH or len(maps[node]) < 2):
            depths[node] = depth
            shifted.update([node] * is_shifted)
    return set(depths)


def of_group(group: Group, grouping: Grouping, users: Users) -> list[Node]:
    """Its last steps, if what they are computed from is less to store than what they give.

    A gradient keeps several arrays for each activation, say, which all come from one.
    """
    own = set(group.nodes)
    outside = {x: [y for y in users[x] if y not in own] for x in group.nodes}

    def is_in_a_kernel(x: Node) -> bool:
        return isinstance(x, Elementwise | AxisTransform) and (
            x in grouping.owners or grouping.is_fusable(x)
        )

    stored = {x for x in own if x in grouping.results or not all(map(is_in_a_kernel, outside[x]))}
    loaded = {x for x in own if outside[x]} - stored

    def cost() -> int:
        return sum(_bytes_behind(x) for x in loaded - stored)

    steps: list[Node] = []
    least, count = cost(), 0
    for node in reversed(group.nodes):
        if (
            node in loaded - stored
            and isinstance(node, Elementwise)
            and len(steps) < _MAX_RECOMPUTED_STEPS
        ):
            loaded = loaded - {node} | set(node.operands)
            steps.append(node)
            least, count = min((least, count), (cost(), len(steps)))
    return steps[:count]


def _bytes_behind(x: Node) -> int:
    size = 0 if uniform_value(x) is not None else x.bytes
    return min(size, _bytes_behind(x.operands[0])) if as_view(x) is not None else size
