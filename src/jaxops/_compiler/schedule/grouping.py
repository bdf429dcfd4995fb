"""Gathers the transforms and their neighbours into groups, each of which becomes one kernel."""

import itertools
from collections.abc import Sequence

from jaxops._compiler import debugging
from jaxops._compiler.ir.building import REPEATING, reindexed
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.nodes import (
    Elementwise,
    Fourier,
    Node,
    Pack,
    Reduce,
    Stored,
    movement_of,
)
from jaxops._compiler.ir.rewriting import rebuild, with_operands
from jaxops._compiler.schedule.legality import is_fusable
from jaxops._compiler.schedule.ownership import Ownership
from jaxops._compiler.schedule.reducing import add_reduction, add_step_on_totals, add_stored
from jaxops._compiler.schedule.splitting import add_transform, is_free_transpose, may_meet


def grouped(given: Graph, ownership: Ownership) -> Graph:
    """Returns the graph in terms of what kernels run, and records its groups in `ownership`.

    Every `Fourier` node becomes `AxisTransform` and `NativeCall` nodes, and a reduction that a
    kernel runs becomes a `LineReduce` or an `Accumulate`.
    """
    results = set(given.results)

    def is_only_for_steps(x: Node) -> bool:
        users = given.users[x]
        return (
            x not in results and len(users) <= 2 and all(isinstance(y, Elementwise) for y in users)
        )

    def visit(old: Node, operands: Sequence[Node]) -> Node:
        node = with_operands(old, operands)
        if isinstance(node, Fourier):
            return add_transform(node, old, given, ownership)
        if isinstance(node, Reduce) and debugging.is_enabled("fuse_reductions"):
            return add_reduction(node, old, given, ownership)
        if isinstance(node, Stored) and debugging.is_enabled("fuse_reductions"):
            return add_stored(node, old, given, ownership)
        if isinstance(node, Elementwise) and is_fusable(node):
            for x in itertools.compress(operands, map(is_only_for_steps, old.operands)):
                ownership.delay(x, node)
            return add_step_on_totals(node, old in given.upstream, ownership) or ownership.add(node)
        if movement_of(node) in REPEATING and movement_of(operands[0]) in REPEATING:
            return ownership.known(reindexed(operands[0], node.index))
        # A kernel stores its result through a transpose that is the result's only use.
        if is_free_transpose(node) and (group := ownership.holder(operands[0])):
            is_only_use = given.users[old.operands[0]] == [old] and old.operands[0] not in results
            if is_only_use and not any(map(may_meet, given.users[old])):
                ownership.give(node, group)
                return node
        if isinstance(node, Pack) and (group := ownership.holder(operands[0])) and not group.serial:
            ownership.give(node, group)
            return node
        return ownership.add(node)

    return rebuild(given, visit)
