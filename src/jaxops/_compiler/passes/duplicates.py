"""Merges nodes that compute the same. XLA would do so too, but cannot see into a kernel."""

import dataclasses
from collections.abc import Hashable, Sequence

from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.nodes import (
    Concatenate,
    Constant,
    Elementwise,
    Fourier,
    Iota,
    Node,
    Reduce,
    Reindex,
    Reshape,
    Scale,
    Stack,
    is_primitive,
)
from jaxops._compiler.ir.rewriting import rebuild, with_operands
from jaxops._compiler.ir.transforms import signature_of

_COMMON_FIELDS = len(dataclasses.fields(Node))
_MAX_COMPARED_BYTES = 1 << 16  # A larger constant equals only itself.


def merge_duplicates(graph: Graph) -> Graph:
    first: dict[tuple, Node] = {}
    equal: dict[Node, Node] = {}  # The first node that has the value of each.

    def visit(old: Node, operands: Sequence[Node]) -> Node:
        node = with_operands(old, operands)
        key = (type(node), node.shape, node.dtype, _operation(node), *map(equal.get, operands))
        equal[node] = first.setdefault(key, node)
        return equal[node] if _is_worth_sharing(node) else node

    return rebuild(graph, visit)


def _is_worth_sharing(node: Node) -> bool:
    """Movement, casts and parts cost nothing to repeat, and fold only into a single user."""
    is_free = is_primitive(node, "convert_element_type", "conj", "real", "imag")
    return isinstance(node, Elementwise | Fourier | Reduce) and not is_free


def _operation(node: Node) -> Hashable:
    """Returns a key that is equal for two nodes of a type which do the same to their operands."""
    if isinstance(node, Fourier):
        return signature_of(node)
    if isinstance(node, Elementwise):
        return node.primitive, *sorted(node.params.items())
    if isinstance(node, Constant | Scale):
        values = node.value if isinstance(node, Constant) else node.factors
        return (values.shape, values.tobytes()) if values.nbytes <= _MAX_COMPARED_BYTES else node
    if isinstance(node, Reindex | Reshape | Reduce | Stack | Concatenate | Iota):
        return tuple(getattr(node, x.name) for x in dataclasses.fields(node)[_COMMON_FIELDS:])
    return node
