"""Finds the arrays of a call that are slices of a stack, at an index known only at run time.

The call then takes the stack and the index, and XLA need not copy the slice out of it or into it.
"""

import dataclasses
from collections.abc import Collection

from jaxops._compiler import debugging
from jaxops._compiler.ir.index_map import Movement
from jaxops._compiler.ir.nodes import Node, OverlapAdd, Reshape, movement_of
from jaxops._compiler.schedule.chaining import Chain
from jaxops._compiler.schedule.legality import reads_a_slice, writes_a_slice
from jaxops._compiler.schedule.plan import Plan


@dataclasses.dataclass(frozen=True)
class Slice:
    stack: Node
    index: Node
    update: Node | None = None  # The stack with the new slice, if the call writes that.


def slices_of(chain: Chain, plan: Plan, dead: Collection[Node]) -> dict[Node, Slice]:
    """`dead` has the graph's inputs that may be overwritten."""
    if not debugging.is_enabled("slice_in_place"):
        return {}
    slices = {}
    for x in chain.operands:
        if reads_a_slice(x) and all(map(reads_a_slice, plan.graph.users[x.operands[0]])):
            slices[x] = Slice(*x.operands[:2])
        elif update := _update_by(x, plan, dead):
            slices[x] = Slice(update, update.operands[2])
    for y in chain.results:
        if update := _update_by(y, plan, dead):
            slices[y] = Slice(update.operands[0], update.operands[2], update)
    return slices


def _update_by(y: Node, plan: Plan, dead: Collection[Node]) -> Node | None:
    """Returns an update of a stack that the kernel which makes `y` can carry out by storing it.

    Nothing else may read the stack before or after, or XLA might copy all of it.
    """
    graph, maker = plan.graph, plan.makers.get(y)
    if maker is None or isinstance(y, OverlapAdd):
        return None
    forms = [y]
    for x in forms:
        forms += (z for z in graph.users[x] if _keeps_order(z))
    if not set(forms).isdisjoint(graph.results):
        return None
    for update in (z for x in forms for z in graph.users[x] if writes_a_slice(z)):
        stack, value, index, *_ = update.operands
        is_own = stack in dead and graph.users[stack] == [update] and not graph.users[update]
        if value in forms and is_own and plan.positions.get(index, -1) < plan.positions[maker]:
            return update if index not in plan.makers else None
    return None


def _keeps_order(node: Node) -> bool:
    return isinstance(node, Reshape) or movement_of(node) == Movement.RESHAPE
