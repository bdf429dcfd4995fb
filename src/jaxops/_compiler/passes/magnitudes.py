"""Simplifies `abs(z) ** 2` and its gradient, which need neither a square root nor a division.

The gradient is the product of `abs(z)` with `z / abs(z)` and other factors. Cancelling leaves a
part of `z` in the place of `abs(z)`, so no intermediate product grows.
"""

import numpy as np
from jax import lax

from jaxops._compiler.ir.building import applied
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.nodes import Node, is_primitive, uniform_value
from jaxops._compiler.ir.rewriting import Uses, rewrite, with_operands

_MAX_FACTORS = 4  # How deep in a product the magnitude is looked for.


def simplify_magnitudes(graph: Graph) -> Graph:
    if not any(map(_is_magnitude, graph.nodes)):
        return graph
    return rewrite(graph, _square, _times_direction, _times_quotient)


def _is_magnitude(node: Node) -> bool:
    return is_primitive(node, "abs") and node.operands[0].dtype.kind == "c"


def _part(z: Node, part: int) -> Node:
    if is_primitive(z, "complex"):
        return z.operands[part]
    return applied(lax.imag_p if part else lax.real_p, z, dtype=np.finfo(z.dtype).dtype)


def _square(node: Node, uses: Uses) -> Node | None:
    is_square = (
        is_primitive(node, "square")
        or (is_primitive(node, "integer_pow") and node.params["y"] == 2)
        or (is_primitive(node, "mul") and node.operands[0] is node.operands[1])
    )
    if not is_square or not _is_magnitude(node.operands[0]):
        return None
    parts = (_part(node.operands[0].operands[0], part) for part in (0, 1))
    return applied(lax.add_p, *(applied(lax.mul_p, x, x) for x in parts))


def _substituted(product: Node, z: Node, factor: Node, depth: int = 0) -> Node | None:
    """Returns the product with `factor` in place of `abs(z)`, or None if it has no such factor."""
    if not is_primitive(product, "mul") or depth > _MAX_FACTORS:
        return None
    for x, other in (product.operands, product.operands[::-1]):
        if _is_magnitude(x) and x.operands[0] is z:
            return with_operands(product, (factor, other))
        if inner := _substituted(x, z, factor, depth + 1):
            return with_operands(product, (inner, other))
    return None


def _unless_zero(node: Node, substitute: float) -> tuple[Node, Node] | None:
    """Matches `where(tested == 0, substitute, x)`, and returns `tested` and `x`."""
    if not is_primitive(node, "select_n") or uniform_value(node.operands[2]) != substitute:
        return None
    test, x, _ = node.operands
    is_test = is_primitive(test, "eq") and uniform_value(test.operands[1]) == 0
    return (test.operands[0], x) if is_test else None


def _times_direction(node: Node, uses: Uses) -> Node | None:
    """Matches the form of newer versions of JAX, which takes each part of the direction."""
    for x, product in (node.operands, node.operands[::-1]) if is_primitive(node, "mul") else ():
        magnitude, direction = _unless_zero(x, 0) or (x, x)
        if _is_magnitude(magnitude) and is_primitive(direction, "jaxops_direction"):
            (z,), part = direction.operands, direction.params["part"]
            if magnitude.operands[0] is z:
                return _substituted(product, z, _part(z, part))
    return None


def _times_quotient(node: Node, uses: Uses) -> Node | None:
    """Matches the form of older versions, `product * (conj(z) / where(abs(z) == 0, 1, abs(z)))`."""
    if not is_primitive(node, "mul") or node.dtype.kind != "c":
        return None
    product, quotient = node.operands
    if not is_primitive(product, "convert_element_type") or not is_primitive(quotient, "div"):
        return None
    numerator, divisor = quotient.operands
    tested, widened = _unless_zero(divisor, 1) or (divisor, None)
    if tested is not widened or not is_primitive(tested, "convert_element_type"):
        return None
    (magnitude,) = tested.operands
    if not (_is_magnitude(magnitude) and is_primitive(numerator, "conj")):
        return None
    if numerator.operands != magnitude.operands:
        return None
    # A product without its magnitude could overflow, so each part of the conjugate takes its place.
    z = magnitude.operands[0]
    re, im = (_substituted(product.operands[0], z, _part(numerator, part)) for part in (0, 1))
    return (
        re and im and applied(lax.complex_p, re, im, dtype=z.dtype)
        if z.dtype == node.dtype
        else None
    )
