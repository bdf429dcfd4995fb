"""Takes sums ahead of the transforms that feed them, so that fewer lines are transformed.

A factor that the user wrote stays on its side of the transform, as it may guard against overflow.
"""

import dataclasses
import functools
from collections.abc import Hashable, Iterator

from jax import lax

from jaxops._compiler.ir import runs
from jaxops._compiler.ir.building import applied, reduced, selected
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.index_map import Movement, all_of
from jaxops._compiler.ir.nodes import (
    Elementwise,
    Fourier,
    Node,
    Reduce,
    is_primitive,
    is_same_along,
    movement_of,
)
from jaxops._compiler.ir.rewriting import Uses, rewrite, with_operands
from jaxops._compiler.ir.slicing import sliced
from jaxops._compiler.ir.transforms import signature_of

_MAX_STEPS = 8  # The most steps between a transform and its sum.
_MAX_TERMS = 32  # The most terms of a sum that are compared.


def sum_before_transforms(graph: Graph) -> Graph:
    return rewrite(graph, _sum_over_batch, _sum_of_transforms)


def _sum_over_batch(node: Node, uses: Uses) -> Node | None:
    if not isinstance(node, Reduce) or node.combiner is not lax.add_p:
        return None
    for axis in node.axes:
        if x := _summed(node.operands[0], axis, uses, node):
            return reduced(x, lax.add_p, node.axes, eqn=node.eqn)
    return None


def _summed(x: Node, axis: int, uses: Uses, origin: Node, depth: int = 0) -> Node | None:
    """Returns the sum of `x` along that axis, if that can move ahead of a transform."""
    if uses[x] > 1 or depth > _MAX_STEPS or (position := _linear_operand(x, axis)) is None:
        return None
    source = x.operands[position]
    inner = x.index.sources[axis] if movement_of(x) else axis
    if isinstance(x, Fourier):
        total: Node | None = _summed(source, axis, uses, origin, depth + 1)
        total = total or reduced(source, lax.add_p, [axis], eqn=origin.eqn)
    else:
        total = _summed(source, inner, uses, origin, depth + 1)
    if total is None:
        return None
    lines = tuple(runs.whole(1 if i == axis else n) for i, n in enumerate(x.shape))
    if movement_of(x) == Movement.SELECT:
        return selected(
            total, tuple(a if i == axis else x.index.lines[i] for i, a in enumerate(lines))
        )
    return sliced(x, lines, lambda y, wanted: total if y is source else selected(y, wanted))


def _linear_operand(x: Node, axis: int) -> int | None:
    """Returns the position of an operand that a sum along that axis may move to."""
    if isinstance(x, Fourier):
        return None if axis in x.transform.axes else 0
    if movement_of(x) == Movement.SELECT:
        return 0 if x.index.lines[axis] == all_of(x.operands[0].shape)[axis] else None
    if movement_of(x) in (Movement.TRANSPOSE, Movement.RESHAPE):
        return 0
    if is_primitive(x, "real", "imag", "conj", "neg"):
        return 0
    if is_primitive(x, "mul", "div", "jaxops_mul", "jaxops_div") and is_same_along(
        x.operands[1], axis
    ):
        return 0
    return 1 if is_primitive(x, "mul") and is_same_along(x.operands[0], axis) else None


Term = tuple[Node, bool]  # A term of a sum, and whether it is subtracted.


def _is_sum(node: Node) -> bool:
    return is_primitive(node, "add", "add_any", "sub") and node.dtype.kind in "fc"


def _sum_of_transforms(node: Node, uses: Uses) -> Node | None:
    """Replaces the terms of a sum that are equal transforms by one transform of their operands."""
    if not _is_sum(node):
        return None
    terms = list(_terms(node, uses))
    groups: dict[Hashable, list[Term]] = {}
    for position, (x, is_negative) in enumerate(terms):
        key = signature_of(x) if isinstance(x, Fourier) and uses[x] == 1 else position
        groups.setdefault(key, []).append((x, is_negative))
    if len(groups) == len(terms):
        return None
    merged = []
    for (first, is_negative), *others in groups.values():
        if others:
            inner = [(x.operands[0], sign != is_negative) for x, sign in others]
            first = with_operands(first, [_total([(first.operands[0], False), *inner])])
        merged.append((first, is_negative))
    return dataclasses.replace(total, eqn=node.eqn) if _is_sum(total := _total(merged)) else total


def _terms(root: Node, uses: Uses) -> Iterator[Term]:
    """Yields the terms of a sum and of its unshared inner sums. The first term is added."""
    pending = [(root, False)]
    for _ in range(_MAX_TERMS):
        node, is_negative = pending.pop()
        if isinstance(node, Elementwise) and _is_sum(node) and (node is root or uses[node] == 1):
            first, second = node.operands
            pending += [
                (second, is_negative != (node.primitive.name == "sub")),
                (first, is_negative),
            ]
        else:
            yield node, is_negative
        if not pending:
            return
    yield from reversed(pending)


def _total(terms: list[Term]) -> Node:
    def combined(total: Node, term: Term) -> Node:
        return applied(lax.sub_p if term[1] else lax.add_p, total, term[0])

    return functools.reduce(combined, terms[1:], terms[0][0])
