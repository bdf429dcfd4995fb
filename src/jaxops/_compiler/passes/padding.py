"""Moves zero padding, rolls and other selections into the transforms that follow them.

A transform then pads one axis at a time, just before it transforms that axis. So lines that are all
padding are neither transformed nor moved.
"""

import cmath
import dataclasses
from collections.abc import Sequence

import numpy as np
from jax import lax

from jaxops._compiler.ir import runs
from jaxops._compiler.ir.building import applied, selected, table_along, uniform
from jaxops._compiler.ir.graph import Graph, follows_a_transform
from jaxops._compiler.ir.index_map import Lines, all_of, changed_at, shape_of
from jaxops._compiler.ir.nodes import (
    Elementwise,
    Fourier,
    Node,
    Update,
    is_selection,
    uniform_value,
)
from jaxops._compiler.ir.rewriting import rebuild, with_operands
from jaxops._compiler.ir.runs import MAX_RUNS

# A compact form writes an array as a selection from a smaller one. The two may differ in the signs
# of zeros, so only a transform may take one for the other.
Compact = tuple[Node, Lines]

# These primitives give zero where all their operands are zero.
_KEEP_ZEROS = {"add", "add_any", "sub", "neg", "conj", "real", "imag", "complex"}
_KEEP_ZEROS |= {"convert_element_type"}


def absorb_padding(graph: Graph) -> Graph:
    compact: dict[Node, Compact] = {}
    transformed: set[Node] = set()

    def visit(old: Node, operands: Sequence[Node]) -> Node:
        node = with_operands(old, operands)
        if isinstance(node, Fourier) and operands[0] in compact:
            node = _on_compact(node, *compact[operands[0]])
        elif isinstance(node, Update) and operands[0] in transformed:
            node = _as_choice(node) or node
        if found := _compact_form(node, compact):
            compact[node] = found
        if follows_a_transform(node, transformed):
            transformed.add(node)
        return node

    return rebuild(graph, visit)


def _on_compact(node: Fourier, source: Node, lines: Lines) -> Node:
    """Returns the transform of the compact array. Padding along other axes moves after it."""
    before = {axis: runs.composed(line, lines[axis]) for axis, line in node.before.items()}
    if not all(
        0 < len(runs.without_zeros(line)) <= len(line) <= MAX_RUNS for line in before.values()
    ):
        return node
    inner, outer, shape = all_of(source.shape), all_of(node.shape), node.shape
    for axis, line in enumerate(lines):
        if axis not in before:
            inner = changed_at(inner, axis, runs.without_zeros(line))
            outer = changed_at(outer, axis, runs.restored(runs.filled(line), shape[axis]))
            shape = changed_at(shape, axis, runs.size_of(inner[axis]))
    folded = (*node.folded, "zero padding" if any(map(runs.has_zeros, lines)) else "a selection")
    operands = (selected(source, inner),)
    node = dataclasses.replace(node, shape=shape, operands=operands, before=before, folded=folded)
    return selected(node, outer)


def _as_choice(node: Update) -> Node | None:
    """Writes an update by a constant, such as `spectrum.at[0, 0].set(0)`, as a fusable `where`."""
    update = node.operands[node.position]
    if uniform_value(update) is None or not (node.dtype.kind in "fc" and node.shape):
        return None
    inside: Node = uniform(node.shape, np.dtype(bool), True)
    for axis, ((size, start, _),) in enumerate(node.box):
        if size < node.shape[axis]:
            mask = np.zeros(node.shape[axis], bool)
            mask[start:][:size] = True
            line = table_along(axis, mask, node.shape)
            inside = Elementwise(node.shape, mask.dtype, (inside, line), lax.and_p, {})
    written: Node = uniform(node.shape, node.dtype, update.value)
    if node.combiner:
        written = applied(node.combiner, node.operands[0], written)
    cases = (inside, node.operands[0], written)
    return Elementwise(node.shape, node.dtype, cases, lax.select_n_p, {}, eqn=node.eqn)


def _compact_form(node: Node, compact: dict[Node, Compact]) -> Compact | None:
    if is_selection(node):
        own = node.operands[0], node.index.lines
        if (inner := compact.get(node.operands[0])) is None:
            return own
        both = tuple(map(runs.composed, node.index.lines, inner[1]))
        is_simple = all(runs.without_zeros(line) and len(line) <= MAX_RUNS for line in both)
        return (inner[0], both) if is_simple else own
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
    factor = values[1] if name == "div" or values[0] is None else values[0]
    if not factor or not cmath.isfinite(factor) or (name == "div" and values[0] is not None):
        return False
    return abs(factor) > 1e-37  # A divisor small enough to be flushed would turn zeros into NaNs.


def _compact_update(node: Update, compact: dict[Node, Compact]) -> Compact | None:
    """Recognises an array that is built by writing disjoint boxes into zeros."""
    base, update = node.operands[0], node.operands[node.position]
    if update.shape != shape_of(node.box) or node.combiner is lax.mul_p:
        return None
    form = (update, tuple(map(runs.restored, node.box, node.shape)))
    if uniform_value(base) == 0:
        return form
    if base not in compact or all(map(runs.overlap, map(runs.filled, compact[base][1]), node.box)):
        return None
    union = lax.or_p if node.dtype == bool else lax.add_p
    return _combined(Elementwise(node.shape, node.dtype, (), union, {}), [compact[base], form])


def _combined(node: Elementwise, forms: Sequence[Compact | Node]) -> Compact | None:
    """Returns the operation on only those points where some operand is not padding.

    `forms` has, for each operand, its compact form or else the uniform constant that it is.
    """
    arrays = [form for form in forms if not isinstance(form, Node)]
    # Slices alone save the transform nothing, and are cheapest before the arithmetic.
    if all(runs.is_strided_slice(line) for _, lines in arrays for line in lines):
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
