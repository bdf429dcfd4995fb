"""Removes the transposes around transforms, which can run along any axis.

XLA's FFT takes only the last axes, so `jax.numpy` writes a transpose before and after each one.
"""

import dataclasses
import functools
from collections import Counter

import numpy as np

from jaxops._compiler.ir import index_map
from jaxops._compiler.ir.building import reindexed, selected
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.index_map import Movement, long_axes
from jaxops._compiler.ir.nodes import (
    Constant,
    Elementwise,
    Fourier,
    Iota,
    Node,
    Scale,
    is_selection,
    movement_of,
)
from jaxops._compiler.ir.rewriting import Uses, rewrite
from jaxops._compiler.ir.transforms import with_axes_renumbered
from jaxops._compiler.schedule.costs import is_slow_to_load

_MAX_NODES = 48  # The most nodes between two transposes, which keeps the search linear.


def cancel_transposes(graph: Graph) -> Graph:
    """Removes the pairs that cancel, and then makes one transpose of each remaining pair."""
    for must_cancel in (True, False):
        graph = rewrite(graph, functools.partial(_join_with_earlier, must_cancel))
    return graph


def _join_with_earlier(must_cancel: bool, node: Node, uses: Uses) -> Node | None:
    """Moves an earlier transpose past the transforms after it, and into this transpose."""
    if movement_of(node) != Movement.TRANSPOSE or not (
        region := _region_before(node, uses, must_cancel)
    ):
        return None
    orders = {x.index.sources for x in region if movement_of(x) == Movement.TRANSPOSE}
    if len(orders) != 1:
        return None
    (order,) = orders
    both = [order[axis] for axis in node.index.sources]
    # A transpose that kernels read through costs nothing where it is.
    earlier = (x for x in region if movement_of(x) == Movement.TRANSPOSE)
    if both != sorted(both) and (must_cancel or not any(map(is_slow_to_load, earlier))):
        return None
    made: dict[Node, Node] = {}
    for x in region:
        made[x] = _before_transpose(x, made, order)
    x = made[node.operands[0]]
    return reindexed(x, index_map.transposition(x.shape, both), eqn=node.eqn)


def _region_before(last: Node, uses: Uses, may_copy: bool) -> list[Node]:
    """Returns the nodes back to the earlier transposes, operands first, if they can be permuted.

    None that follows a transform among them may be used elsewhere, or the transform would run
    twice. If `may_copy`, they may read one array that must be transposed to
    match, which costs half as much as the pair of transposes.
    """
    region: dict[Node, bool] = {}  # Whether each node is or follows a transform.
    inner_uses, copies = Counter(last.operands), set[Node]()

    def visit(x: Node, depth: int) -> bool:
        if x in region:
            return True
        operands: tuple[Node, ...] = ()
        if movement_of(x) != Movement.TRANSPOSE and not _is_free_to_permute(x):
            if len(region) + depth > _MAX_NODES:
                return False
            operands = x.operands if _is_permutable(x) else ()
            copies.update(() if operands else [x])
            if len(copies) > may_copy:
                return False
        if not all(visit(y, depth + 1) for y in operands):
            return False
        inner_uses.update(operands)
        region[x] = isinstance(x, Fourier) or any(region[y] for y in operands)
        return True

    if not visit(last.operands[0], 0):
        return []
    # Without a transform in between, nothing gains unless both transposes go and none comes.
    if not region[last.operands[0]] and (copies or not may_copy):
        return []
    is_private = all(uses[x] == inner_uses[x] for x, follows in region.items() if follows)
    return list(region) if is_private else []


def _is_permutable(x: Node) -> bool:
    return isinstance(x, Elementwise | Scale | Fourier) or is_selection(x)


def _is_free_to_permute(x: Node) -> bool:
    """Whether the node is a constant, an iota or a vector's broadcast, which need no copy."""
    is_broadcast = movement_of(x) in (Movement.BROADCAST, Movement.RESHAPE)
    return isinstance(x, Constant | Iota) or (
        is_broadcast and len(long_axes(x.operands[0].shape)) <= 1
    )


def _before_transpose(node: Node, made: dict[Node, Node], order: tuple[int, ...]) -> Node:
    """Returns the node whose transpose by `order` is this one, given those of its operands."""
    if movement_of(node) == Movement.TRANSPOSE:
        return node.operands[0]
    inverse = np.argsort(order).tolist()
    undo = index_map.transposition(node.shape, inverse)
    if isinstance(node, Constant):
        return Constant(undo.shape, node.dtype, (), node.value.transpose(inverse))
    if isinstance(node, Iota):
        return dataclasses.replace(node, shape=undo.shape, axis=order[node.axis])
    if _is_free_to_permute(node):
        return reindexed(node.operands[0], undo.after(node.index))
    if not _is_permutable(node):
        return reindexed(node, undo)
    operands = tuple(made[x] for x in node.operands)
    if is_selection(node):
        return selected(operands[0], tuple(node.index.lines[axis] for axis in inverse))
    if isinstance(node, Fourier):
        folded = (*node.folded, "transposes")
        return with_axes_renumbered(node, order, shape=undo.shape, operands=operands, folded=folded)
    if isinstance(node, Scale):
        node = dataclasses.replace(node, factors=node.factors.transpose(inverse))
    return dataclasses.replace(node, shape=undo.shape, operands=operands)
