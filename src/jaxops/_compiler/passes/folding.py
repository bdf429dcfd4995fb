"""Folds into each transform the norms, casts, conjugations and other transforms beside it.

A step before a transform may have other users, and then stays for them. A step after a transform
folds only if it is the transform's one user, since the transform must not run twice.
"""

import dataclasses
from typing import Any

import numpy as np

from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.index_map import Movement
from jaxops._compiler.ir.nodes import Fourier, Node, Scale, is_primitive, movement_of
from jaxops._compiler.ir.rewriting import Uses, rewrite, with_operands
from jaxops._compiler.ir.transforms import kind_of, reads_plainly, writes_plainly
from jaxops._fourier.along_axes import MAX_RESIZED_AXES
from jaxops._fourier.fft import Kind

_MAX_STEPS_TO_NORM = 8  # How far from its transform a norm is looked for.


def fold_neighbours(graph: Graph) -> Graph:
    rules = (_norm_after, _norm_before, _conjugation, _earlier_transform, _real_input, _real_part)
    return rewrite(graph, _double_conjugation, *rules)


def _folded(node: Any, what: str, operand: Node | None = None, **changes: Any) -> Fourier:
    """Returns the node with those changes to its transform, and with a new operand if given."""
    return dataclasses.replace(
        node,
        operands=(operand or node.operands[0],),
        transform=dataclasses.replace(node.transform, **changes),
        folded=(*node.folded, what),
    )


def _is_widening(real: Node, complex_: Node) -> bool:
    return complex_.dtype.kind == "c" and real.dtype == np.finfo(complex_.dtype).dtype


def _is_cast_to_complex(node: Node) -> bool:
    return is_primitive(node, "convert_element_type") and _is_widening(node.operands[0], node)


def _is_real_part(node: Node) -> bool:
    is_cast = is_primitive(node, "real", "convert_element_type")
    return is_cast and _is_widening(node, node.operands[0])


def _linear_steps(x: Node) -> list[Node]:
    """Returns `x` and its operands in turn, up to the first that a real factor cannot pass."""
    chain = [x]
    while len(chain) <= _MAX_STEPS_TO_NORM and (
        movement_of(x) in (Movement.SELECT, Movement.TRANSPOSE)
        or is_primitive(x, "conj")
        or _is_cast_to_complex(x)
        or _is_real_part(x)
    ):
        chain.append(x := x.operands[0])
    return chain


def _applied(steps: list[Node], x: Node) -> Node:
    for step in reversed(steps):
        x = with_operands(step, [x])
    return x


def _scaled(node: Fourier, factors: np.ndarray, has_half: bool, x: Node | None) -> Fourier | None:
    """Returns the transform times a norm. On a half spectrum, the interior bins may have their own.

    A kernel applies its scale wherever that is free. That is why only JAX's norms fold: a factor
    that the user wrote may be there to keep the transform's sums from overflowing.
    """
    transform, scale = node.transform, float(factors.flat[0])
    if factors.size == 1:
        return _folded(node, "scaling", x, scale=transform.scale * scale)
    if not has_half or factors.size != factors.shape[transform.axes[-1]]:
        return None
    bins, weight = np.arange(factors.size), float(factors.flat[1] / scale)
    is_interior = (bins > 0) & (2 * bins < transform.lengths[-1])
    if weight not in (0.5, 2) or (factors.ravel() != scale * weight**is_interior).any():
        return None
    weight *= transform.interior_weight
    return _folded(node, "scaling", x, scale=transform.scale * scale, interior_weight=weight)


def _norm_after(node: Node, uses: Uses) -> Node | None:
    if not isinstance(node, Scale):
        return None
    *steps, x = chain = _linear_steps(node.operands[0])
    if not isinstance(x, Fourier) or any(uses[y] > 1 for y in chain):
        return None
    is_direct = not steps and writes_plainly(x, x.transform.axes[-1])
    scaled = _scaled(x, node.factors, is_direct and kind_of(x) == Kind.REAL_TO_HALF, None)
    return scaled and _applied(steps, scaled)


def _norm_before(node: Node, uses: Uses) -> Node | None:
    if not isinstance(node, Fourier):
        return None
    *steps, norm = _linear_steps(node.operands[0])
    if not isinstance(norm, Scale):
        return None
    is_direct = not steps and reads_plainly(node, node.transform.axes[-1])
    has_half = is_direct and kind_of(node) == Kind.HALF_TO_REAL
    return _scaled(node, norm.factors, has_half, _applied(steps, norm.operands[0]))


def _is_conjugation(node: Node) -> bool:
    return is_primitive(node, "conj") and node.operands[0].dtype == node.dtype


def _double_conjugation(node: Node, uses: Uses) -> Node | None:
    if _is_conjugation(node) and _is_conjugation(inner := node.operands[0]):
        return inner.operands[0]
    return None


def _conjugation(node: Node, uses: Uses) -> Node | None:
    """Folds a conjugation into a transform with a real result, by changing the transform's sign.

    A complex result would have to be conjugated in turn. Its zeros would then change their signs,
    which decide between the phases plus and minus pi.
    """
    if kind_of(node) is None or not node.transform.real_output:
        return None
    (x,) = node.operands
    if not _is_conjugation(x):
        return None
    return _folded(node, "conjugation", x.operands[0], inverse=not node.transform.inverse)


def _real_input(node: Node, uses: Uses) -> Node | None:
    if kind_of(node) == Kind.COMPLEX and _is_cast_to_complex(x := node.operands[0]):
        return _folded(node, "real input", x.operands[0])
    return None


def _real_part(node: Node, uses: Uses) -> Node | None:
    if not _is_real_part(node):
        return None
    (x,) = node.operands
    if _is_conjugation(x):
        return with_operands(node, x.operands)
    if kind_of(x) != Kind.COMPLEX or uses[x] > 1:
        return None
    return dataclasses.replace(_folded(x, "the real part", real_output=True), dtype=node.dtype)


def _earlier_transform(node: Node, uses: Uses) -> Node | None:
    """Joins two transforms along different axes, if the one primitive can do both."""
    if not isinstance(node, Fourier) or not isinstance(earlier := node.operands[0], Fourier):
        return None
    first, second = earlier.transform, node.transform
    if uses[earlier] > 1 or type(first) is not type(second) or set(first.axes) & set(second.axes):
        return None
    if len(first.axes) + len(second.axes) > MAX_RESIZED_AXES or earlier.eqn.ctx != node.eqn.ctx:
        return None
    # The transform that has a half spectrum must list its axes last.
    other, last = first, second
    changes: dict[str, Any] = {}
    if kind_of(node) is None:
        fields = ("type", "sine", "in_edges", "out_edges")
        if any(getattr(first, field) != getattr(second, field) for field in fields):
            return None
    elif first.inverse != second.inverse or first.real_output:
        return None
    elif first.kind == Kind.COMPLEX:
        if second.kind == Kind.HALF_TO_REAL and earlier.operands[0].dtype.kind != "c":
            return None
    elif second.kind == Kind.COMPLEX and not second.real_output:
        other, last = second, first
        changes = {"kind": first.kind, "interior_weight": first.interior_weight}
    else:
        return None
    for field in ("axes", "lengths", "out_extents"):
        changes[field] = getattr(other, field) + getattr(last, field)
    return dataclasses.replace(
        node,
        operands=earlier.operands,
        transform=dataclasses.replace(second, scale=first.scale * second.scale, **changes),
        before=earlier.before | node.before,
        after=earlier.after | node.after,
        folded=(*earlier.folded, *node.folded, "a transform along other axes"),
    )
