"""Keeps exact the comparisons of a value with its own maximum or minimum.

The derivatives of `max` and `maximum` find the largest entry that way. If the value were computed
twice, a fused multiply-add could round it differently, and then no entry would be the largest.
"""

from collections.abc import Sequence

from jax import lax

from jaxops._compiler.ir.building import applied
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.nodes import Node, Reduce, Reindex, Reshape, Stored, is_primitive, is_same
from jaxops._compiler.ir.rewriting import Uses, rebuild, rewrite, with_operands

_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


def keep_comparisons_exact(graph: Graph) -> Graph:
    comparisons = [node for node in graph.nodes if is_primitive(node, *_COMPARISONS)]
    if graph.target.no_fusion or not comparisons:
        return graph
    pairs = (pair for node in comparisons for pair in (node.operands, node.operands[::-1]))
    compared = {_source(x) for x, extreme in pairs if _is_extreme_of(extreme, _source(x))}

    def visit(old: Node, operands: Sequence[Node]) -> Node:
        node = with_operands(old, operands)
        return Stored(node.shape, node.dtype, (node,)) if old in compared and operands else node

    return rewrite(rebuild(graph, visit), _equals_its_extreme)


def _source(x: Node) -> Node:
    while isinstance(x, Reindex | Reshape):
        (x,) = x.operands
    return x


def _is_extreme_of(extreme: Node, x: Node) -> bool:
    while isinstance(extreme := _source(extreme), Reduce) and extreme.combiner is not lax.add_p:
        if _source(extreme := extreme.operands[0]) is x:
            return True
    return False


def _equals_its_extreme(node: Node, uses: Uses) -> Node | None:
    """Replaces `x == maximum(x, y)` by `x >= y`, in which `x` stands only once."""
    for x, extreme in (node.operands, node.operands[::-1]) if is_primitive(node, "eq") else ():
        if is_primitive(extreme, "max", "min") and x.dtype.kind == "f":
            order = lax.ge_p if extreme.primitive is lax.max_p else lax.le_p
            for own, other in (extreme.operands, extreme.operands[::-1]):
                if is_same(own, x):
                    return applied(order, x, other, dtype=bool)
    return None
