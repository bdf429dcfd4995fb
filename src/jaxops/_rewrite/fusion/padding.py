"""Moves zero padding and rolls into the transforms that follow them.

A transform then pads one axis at a time, just before it transforms that axis. So lines that are all
padding are neither transformed nor moved.
"""

import cmath
import dataclasses
from collections.abc import Sequence

import numpy as np
from jax import lax

from jaxops._rewrite.fusion import runs
from jaxops._rewrite.fusion.nodes import (
    MAX_RUNS,
    Constant,
    Elementwise,
    Fourier,
    Node,
    Selected,
    Selections,
    Update,
    all_of,
    broadcast,
    changed_at,
    in_order,
    is_transformed,
    selected,
    shape_of,
    uniform,
    uniform_value,
)

# An array as selections from a smaller one. They may differ in the signs of zeros, so only a
# transform may take one for the other.
Compact = tuple[Node, Selections]

_KEEP_ZEROS = {
    "add",
    "add_any",
    "sub",
    "neg",
    "conj",
    "real",
    "imag",
    "complex",
    "convert_element_type",
}


def absorb_padding(results: Sequence[Node]) -> list[Node]:
    """Edits the nodes, and returns the new results."""
    compact: dict[Node, Compact] = {}
    replaced: dict[Node, Node] = {}
    transformed: set[Node] = set()
    for old in in_order(results):
        node = old
        node.operands = tuple(replaced[x] for x in node.operands)
        if isinstance(node, Fourier) and node.operands[0] in compact:
            node = _on_compact(node, *compact[node.operands[0]])
        elif isinstance(node, Update) and node.operands[0] in transformed:
            node = _as_choice(node) or node
        if found := _compact_form(node, compact):
            compact[node] = found
        if is_transformed(node, transformed):
            transformed.add(node)
        replaced[old] = node
    return [replaced[x] for x in results]


def _on_compact(node: Fourier, source: Node, selections: Selections) -> Node:
    before = {axis: runs.composed(line, selections[axis]) for axis, line in node.before.items()}
    if not all(
        0 < len(runs.without_zeros(line)) <= len(line) <= MAX_RUNS for line in before.values()
    ):
        return node
    inner, outer, shape = all_of(source.shape), all_of(node.shape), node.shape
    for axis, line in enumerate(selections):
        if axis not in before:
            inner = changed_at(inner, axis, runs.without_zeros(line))
            outer = changed_at(outer, axis, runs.restored(runs.filled(line), shape[axis]))
            shape = changed_at(shape, axis, runs.size_of(inner[axis]))
    operands = (selected(source, inner),)
    return selected(dataclasses.replace(node, shape=shape, operands=operands, before=before), outer)


def _as_choice(node: Update) -> Node | None:
    """`spectrum.at[0, 0].set(0)` need not part the transforms on either side of it."""
    update = node.operands[node.position]
    if uniform_value(update) is None or not (node.dtype.kind in "fc" and node.shape):
        return None
    inside: Node = uniform(node.shape, np.dtype(bool), True)
    for axis, ((size, start, _),) in enumerate(node.box):
        if size < node.shape[axis]:
            mask = np.zeros(node.shape[axis], bool)
            mask[start:][:size] = True
            line = broadcast(Constant(mask.shape, mask.dtype, (), mask), node.shape, (axis,))
            inside = Elementwise(node.shape, mask.dtype, (inside, line), lax.and_p, {})
    cases = (inside, node.operands[0], uniform(node.shape, node.dtype, update.value))
    return Elementwise(node.shape, node.dtype, cases, lax.select_n_p, {})


def _compact_form(node: Node, compact: dict[Node, Compact]) -> Compact | None:
    if isinstance(node, Selected):
        if (inner := compact.get(node.operands[0])) is None:
            return node.operands[0], node.selections
        both = tuple(map(runs.composed, node.selections, inner[1]))
        is_simple = all(runs.without_zeros(line) and len(line) <= MAX_RUNS for line in both)
        return (inner[0], both) if is_simple else (node.operands[0], node.selections)
    if isinstance(node, Update):
        return _compact_update(node, compact)
    if not isinstance(node, Elementwise) or not _keeps_zeros(node):
        return None
    forms = [compact.get(x) or x for x in node.operands]
    if any(isinstance(form, Node) and uniform_value(form) is None for form in forms):
        return None
    return _combined(node, forms)


def _keeps_zeros(node: Elementwise) -> bool:
    name, values = node.primitive.name, [uniform_value(x) for x in node.operands]
    if name not in ("mul", "div"):
        return name in _KEEP_ZEROS and not any(values)
    # A divisor small enough to be flushed would turn zeros into NaNs.
    factor = values[1] if name == "div" or values[0] is None else values[0]
    return (
        bool(factor)
        and cmath.isfinite(factor)
        and (name == "mul" or values[0] is None)
        and abs(factor) > 1e-37
    )


def _compact_update(node: Update, compact: dict[Node, Compact]) -> Compact | None:
    base, update = node.operands[0], node.operands[node.position]
    if update.shape != shape_of(node.box):
        return None
    form = (update, tuple(map(runs.restored, node.box, node.shape)))
    if uniform_value(base) == 0:
        return form
    if base not in compact or all(map(runs.overlap, map(runs.filled, compact[base][1]), node.box)):
        return None
    union = lax.or_p if node.dtype == bool else lax.add_p
    return _combined(Elementwise(node.shape, node.dtype, (), union, {}), [compact[base], form])


def _combined(node: Elementwise, forms: Sequence[Compact | Node]) -> Compact | None:
    """The operation on only the points where some operand is not padding. Nodes are uniform."""
    arrays = [form for form in forms if not isinstance(form, Node)]
    if not arrays or all(runs.is_strided_slice(line) for _, lines in arrays for line in lines):
        return None
    inner, outer = [all_of(source.shape) for source, _ in arrays], arrays[0][1]
    for axis, size in enumerate(node.shape):
        if len({(source.shape[axis], lines[axis]) for source, lines in arrays}) > 1:
            kept = runs.covered(*(runs.filled(lines[axis]) for _, lines in arrays))
            outer = changed_at(outer, axis, runs.restored(kept, size))
            for i, (_, lines) in enumerate(arrays):
                inner[i] = changed_at(inner[i], axis, runs.composed(kept, lines[axis]))
    shape = shape_of(inner[0])
    is_simple = all(len(line) <= MAX_RUNS for lines in (outer, *inner) for line in lines)
    if outer == all_of(shape) or not is_simple:
        return None
    parts = (selected(source, lines) for (source, _), lines in zip(arrays, inner, strict=True))
    operands = tuple(
        uniform(shape, x.dtype, x.value) if isinstance(x, Node) else next(parts) for x in forms
    )
    return dataclasses.replace(node, shape=shape, operands=operands), outer
