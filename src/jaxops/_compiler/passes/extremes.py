"""Computes a value only once if the program sets it against its own maximum or minimum.

Programs rely on the two being equal somewhere: softmax subtracts the maximum, the derivative of
`max` compares with it, and `sqrt(y - y.min())` must not be NaN. A second computation of the value
could round differently, by a fused multiply-add or by another implementation of a function.
"""

import functools
from collections.abc import Sequence

from jax import lax

from jaxops._compiler.ir.building import applied
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.nodes import (
    Concatenate,
    Fourier,
    Node,
    Reduce,
    Reindex,
    Reshape,
    Stack,
    Stored,
    is_primitive,
    is_same,
)
from jaxops._compiler.ir.rewriting import Uses, rebuild, rewrite, with_operands

_CONTRASTS = ("eq", "ne", "lt", "le", "gt", "ge", "add", "sub", "div")
_MAX_DEPTH = 40  # The most steps through which a value is followed.


def keep_extremes_exact(graph: Graph) -> Graph:
    if graph.target.no_fusion:
        return graph
    values = _set_against_their_extremes(graph) if any(map(_is_extreme, graph.nodes)) else set()

    def visit(old: Node, operands: Sequence[Node]) -> Node:
        node = with_operands(old, operands)
        return Stored(node.shape, node.dtype, (node,)) if old in values else node

    return rewrite(rebuild(graph, visit), _equals_its_extreme)


def _set_against_their_extremes(graph: Graph) -> set[Node]:
    @functools.cache
    def origins(x: Node, depth: int = 0) -> dict[Node, bool]:
        """Returns the nodes whose values `x` hands on, and whether each passes a reduction."""
        if not (operands := _handed_on(x)) or depth > _MAX_DEPTH:
            return {x: False} if _may_round_twice(x) else {}
        found: dict[Node, bool] = {}
        for operand in operands:
            for y, is_reduced in origins(operand, depth + 1).items():
                found[y] = found.get(y, False) or is_reduced or _is_extreme(x)
        return found

    values: set[Node] = set()
    for node in (node for node in graph.nodes if is_primitive(node, *_CONTRASTS)):
        left, right = map(origins, node.operands)
        values.update(x for x in left.keys() & right.keys() if left[x] or right[x])
    return values


def _is_extreme(node: Node) -> bool:
    return isinstance(node, Reduce) and node.combiner is not lax.add_p


def _handed_on(node: Node) -> Sequence[Node]:
    """Returns the operands whose values the node picks from, at most with another sign."""
    if is_primitive(node, "select_n"):
        return node.operands[1:]
    is_real = all(x.dtype.kind != "c" for x in node.operands)
    is_exact = is_primitive(node, "max", "min", "clamp", "neg", "abs") and is_real
    is_moved = isinstance(node, Reindex | Reshape | Stack | Concatenate)
    return node.operands if is_exact or is_moved or _is_extreme(node) else ()


def _may_round_twice(node: Node) -> bool:
    """Whether the node rounds, and might be computed in two places. A transform never is."""
    is_computed = bool(node.operands) and not isinstance(node, Fourier)
    return is_computed and node.dtype.kind not in "biu"


def _equals_its_extreme(node: Node, uses: Uses) -> Node | None:
    """Replaces `x == maximum(x, y)` by `x >= y`, in which `x` stands only once."""
    for x, extreme in (node.operands, node.operands[::-1]) if is_primitive(node, "eq") else ():
        if is_primitive(extreme, "max", "min") and x.dtype.kind == "f":
            order = lax.ge_p if extreme.primitive is lax.max_p else lax.le_p
            for own, other in (extreme.operands, extreme.operands[::-1]):
                if is_same(own, x):
                    return applied(order, x, other, dtype=bool)
    return None
