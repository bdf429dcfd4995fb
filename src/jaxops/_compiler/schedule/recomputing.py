"""Picks the nodes that each kernel which needs them computes for itself, rather than loads."""

from collections.abc import Sequence

from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.nodes import (
    AxisTransform,
    Iota,
    LineOperation,
    Node,
    Reduce,
    Unpack,
    is_selection,
    is_shift,
    uniform_value,
)
from jaxops._compiler.schedule import costs
from jaxops._compiler.schedule.groups import Group, depths_of
from jaxops._compiler.schedule.legality import is_fusable, is_view

# A longer chain of steps that several loops need is computed once, by XLA. So is one that loads
# over this many times its own size.
_MAX_REPEATED_DEPTH, _MAX_REPEATED_LOADS = 10, 4
_MAX_STENCIL_LOADS = 8  # A stencil's operand is stored if computing it would take more loads.
_MAX_LEAVES = 32  # The most arrays that are tracked for each node, which keeps the search linear.
_MAX_RECOMPUTED_STEPS = 48  # The most steps of one group that later kernels compute again.


def without_an_owner(groups: Sequence[Group], graph: Graph) -> set[Node]:
    """Returns the steps that lead only into kernels, which compute them as they load."""
    results, users = set(graph.results), graph.users
    is_gpu, owned = graph.target.is_gpu, {x for group in groups for x in group.nodes}
    # The loops that need each node. Two are enough to tell one from several.
    loops: dict[Node, set[tuple[Group | Node, int]]] = {}
    for group in groups:
        for node, depth in depths_of(group).items():
            loops[node] = {(group, depth - isinstance(node, LineOperation))}
    candidates = []
    for node in reversed(graph.nodes):
        is_in_memory = node in results or not all(y in owned or is_fusable(y) for y in users[node])
        if node not in owned and is_fusable(node) and not is_in_memory:
            # A user that is in memory has a loop of its own.
            loops[node] = set([*{key for y in users[node] for key in loops.get(y, [(y, 0)])}][:2])
            candidates.append(node)

    # The steps that a shift follows, which a kernel computes at several places.
    before_shift: set[Node] = set()
    for node in candidates:
        is_before = is_shift(node) or node in before_shift
        before_shift.update(node.operands if is_before else ())

    depths: dict[Node, int] = {}
    leaves: dict[Node, list[Node]] = {}  # The arrays that each computed node is made from.
    shifted: set[Node] = set()  # The nodes that have a shift beneath them.
    for node in reversed(candidates):
        depth = 1 + max(depths.get(x, 0) for x in node.operands)
        is_shifted = is_shift(node) or bool(shifted.intersection(node.operands))
        # Shifts of shifts would compute the same point again and again.
        is_nested = is_shifted and node in before_shift and len(users[node]) > 1 and depth > 2
        arrays = list(dict.fromkeys(y for x in node.operands for y in leaves.get(x, [x])))
        is_cheap = depth <= _MAX_REPEATED_DEPTH
        loads = sum(map(_bytes_behind, arrays)) / node.bytes
        is_cheap &= loads <= _MAX_REPEATED_LOADS
        # A stencil computes its operand once for each neighbour.
        is_nested |= node in before_shift and loads * len(users[node]) > _MAX_STENCIL_LOADS
        is_cheap &= is_gpu or not is_shifted or depth <= 2
        # A node with one user is repeated only if that user is, which is the better one to store.
        if not is_nested and (is_cheap or len(loops[node]) < 2 or len(users[node]) < 2):
            depths[node] = depth
            leaves[node] = [x for x in arrays if _bytes_behind(x)][:_MAX_LEAVES]
            shifted.update([node] * is_shifted)
    return set(depths)


def of_group(group: Group, graph: Graph) -> list[Node]:
    """Returns the group's last steps, if storing their operands takes fewer bytes than they do.

    A gradient keeps several arrays for each activation, say, which all come from one.
    """
    own = set(group.nodes)
    outside = {x: [y for y in graph.users[x] if y not in own] for x in group.nodes}

    def may_recompute(x: Node) -> bool:
        """On a GPU, XLA computes steps within a reduction as cheaply as a kernel would."""
        is_reduction = isinstance(x, Reduce) and graph.target.is_gpu
        return is_fusable(x) or isinstance(x, AxisTransform | Unpack) or is_reduction

    stored = {x for x in own if x in graph.results or not all(map(may_recompute, outside[x]))}
    loaded = {x for x in own if outside[x]} - stored

    def cost() -> float:
        """Counts each array as one more byte, which settles ties."""
        loads = sum(1 + (x.bytes if x in own else _bytes_behind(x)) for x in loaded - stored)
        return loads + sum(costs.bytes_worth(x, graph.target) for x in steps)

    steps: list[Node] = []
    least, count = cost(), 0
    # Padding comes first, since it is never worth storing, whatever follows it.
    padding = [x for x in group.nodes if is_shift(x) and x.size > sum(y.size for y in x.operands)]
    for node in (*padding, *reversed(group.nodes)):
        # A crop is always worth storing in place of its operand.
        is_crop = is_selection(node) and node.size < node.operands[0].size
        is_candidate = is_fusable(node) and node in loaded - stored
        is_candidate &= not is_crop or node.operands[0] in loaded | stored
        if is_candidate and len(steps) < _MAX_RECOMPUTED_STEPS:
            loaded = loaded - {node} | set(node.operands)
            steps.append(node)
            least, count = min((least, count), (cost(), len(steps)))
    return steps[:count]


def _bytes_behind(x: Node) -> int:
    """Returns how many bytes a kernel must read for the node, which is less for a broadcast."""
    size = 0 if isinstance(x, Iota) or uniform_value(x) is not None else x.bytes
    return min(size, _bytes_behind(x.operands[0])) if is_view(x) else size
