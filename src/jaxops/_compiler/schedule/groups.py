"""A group: the nodes that one kernel computes, and the order in which it does."""

import dataclasses

import numpy as np

from jaxops._compiler.ir.index_map import Shape
from jaxops._compiler.ir.nodes import Accumulate, Elementwise, LineOperation, Node, is_shift


@dataclasses.dataclass(frozen=True)
class Domain:
    """The lines that a kernel works on."""

    axis: int
    batch: Shape  # The shape of the kernel's arrays, with 1 at that axis.
    precision: np.dtype


@dataclasses.dataclass(eq=False)
class Group:
    domain: Domain
    level: int
    nodes: list[Node] = dataclasses.field(default_factory=list)
    # Each of its transforms, as a node of the graph that was grouped and one of that node's axes.
    transforms: list[tuple[Node, int]] = dataclasses.field(default_factory=list)
    serial: tuple[int, int] | None = None  # The axis and the span of its accumulations, if any.


def depths_of(group: Group) -> dict[Node, int]:
    """Returns how many rounds of transforms and loops come before each node of the group.

    Accumulations, and what is computed from them, come after all that the kernel repeats.
    """
    late: dict[Node, None] = {}
    for node in group.nodes:
        if isinstance(node, Accumulate) or any(x in late for x in node.operands):
            late[node] = None
    depths: dict[Node, int] = {}
    shifted: set[Node] = set()  # The nodes that have a shift of their own depth beneath them.
    for nodes in ([x for x in group.nodes if x not in late], late):
        first = max(depths.values(), default=-1) + 1
        for node in nodes:
            depth = max(first, *(depths.get(x, 0) for x in node.operands))
            is_nested = any(x in shifted and depths[x] == depth for x in node.operands)
            # Shifts of shifts in one loop would compute the same point again and again.
            depth += isinstance(node, LineOperation) or (is_shift(node) and is_nested)
            if is_shift(node) or (isinstance(node, Elementwise) and is_nested):
                shifted.add(node)
            depths[node] = depth
    return depths
