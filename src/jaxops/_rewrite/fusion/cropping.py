"""Moves crops and rolls into the transforms that come before them.

A transform then crops one axis at a time, just after it transforms that axis. So lines that are
cropped away are neither transformed nor moved.
"""

import dataclasses
from collections.abc import Sequence

from jaxops._rewrite.fusion import runs
from jaxops._rewrite.fusion.nodes import (
    MAX_RUNS,
    Elementwise,
    Fourier,
    Node,
    Selected,
    Selections,
    all_of,
    changed_at,
    in_order,
    is_transformed,
    selected,
    shape_of,
)
from jaxops._rewrite.fusion.runs import Selection


def absorb_cropping(results: Sequence[Node]) -> list[Node]:
    """Returns the new results."""
    order = in_order(results)
    transformed: set[Node] = set()
    for node in order:
        if is_transformed(node, transformed):
            transformed.add(node)

    # Backwards, each node learns which of its points to keep from what its users ask for.
    asked: dict[Node, list[Selections]] = {node: [] for node in order}
    kept: dict[Node, Selections] = {}
    for node in results:
        asked[node].append(all_of(node.shape))
    for node in reversed(order):
        kept[node] = _enough(node, asked[node]) if node in transformed else all_of(node.shape)
        for x in node.operands:
            asked[x].append(_wanted(node, kept[node], x))

    made: dict[Node, Node] = {}

    def part(x: Node, wanted: Selections) -> Node:
        return selected(made[x], tuple(map(_within, wanted, kept[x], x.shape)))

    for node in order:
        if not node.operands:
            made[node] = node
            continue
        operands = tuple(part(x, _wanted(node, kept[node], x)) for x in node.operands)
        if isinstance(node, Selected):
            made[node] = operands[0]
        elif isinstance(node, Fourier):
            made[node] = _cropped(node, kept[node], operands[0])
        else:
            made[node] = dataclasses.replace(node, shape=shape_of(kept[node]), operands=operands)
    return [part(x, all_of(x.shape)) for x in results]


def _enough(node: Node, asked: Sequence[Selections]) -> Selections:
    """What all its users ask for, in their order if they agree on one."""

    def along(axis: int, size: int) -> Selection:
        lines = {runs.without_zeros(selections[axis]) for selections in asked}
        line = runs.covered(*lines)
        # A transform gains nothing from reordering its lines.
        may_reorder = not isinstance(node, Fourier) or axis in node.after
        if (
            may_reorder
            and len(lines) == 1
            and runs.size_of(only := lines.pop()) <= runs.size_of(line)
        ):
            line = only
        return line if 0 < len(line) <= MAX_RUNS else runs.whole(size)

    return tuple(along(axis, size) for axis, size in enumerate(node.shape))


def _wanted(node: Node, kept: Selections, x: Node) -> Selections:
    """What `node` needs of its operand."""
    if isinstance(node, Selected):
        return tuple(map(runs.composed, kept, node.selections))
    if isinstance(node, Fourier):
        # It takes the points in any order, so there is no call to reorder what comes before it.
        for axis, line in node.before.items():
            used = runs.covered(line)
            kept = changed_at(kept, axis, used if len(used) == 1 else runs.whole(x.shape[axis]))
        return kept
    return kept if isinstance(node, Elementwise) else all_of(x.shape)


def _within(wanted: Selection, kept: Selection, size: int) -> Selection:
    """Selects from the kept points what `wanted` selects from all."""
    if runs.without_zeros(wanted) == kept:
        return runs.restored(runs.filled(wanted), runs.size_of(wanted))
    return runs.composed(wanted, runs.restored(kept, size))


def _cropped(node: Fourier, kept: Selections, x: Node) -> Fourier:
    old = node.operands[0]
    wanted = _wanted(node, kept, old)
    before = {
        axis: runs.composed(line, runs.restored(wanted[axis], old.shape[axis]))
        for axis, line in node.before.items()
    }
    after = {axis: runs.composed(kept[axis], line) for axis, line in node.after.items()}
    return dataclasses.replace(
        node, shape=shape_of(kept), operands=(x,), before=before, after=after
    )
