"""Drops the axes of size 1, so that adding or removing one does not part two kernels."""

import dataclasses
from collections.abc import Sequence

from jaxops._rewrite.fusion.nodes import (
    Broadcast,
    Constant,
    Elementwise,
    Fourier,
    Node,
    OverlapAdded,
    Reshaped,
    Selected,
    Stacked,
    broadcast,
    in_order,
    long_axes,
    reshaped,
)


def drop_unit_axes(results: Sequence[Node]) -> list[Node]:
    """Returns the new results, which keep their shapes."""
    made: dict[Node, Node] = {}  # Each has the same elements as its key, in any such shape.
    for node in in_order(results):
        made[node] = _squeezed(node, [made[x] for x in node.operands])
    return [reshaped(made[x], x.shape) for x in results]


def _at(values: Sequence, axes: Sequence[int]) -> tuple:
    return tuple(values[axis] for axis in axes)


def _squeezed(node: Node, made: Sequence[Node]) -> Node:
    if isinstance(node, Reshaped):
        return made[0]
    if isinstance(node, Constant):
        return reshaped(node, _at(node.shape, long_axes(node.shape)))
    if isinstance(node, Broadcast):
        old, axes = node.operands[0].shape, long_axes(node.shape)
        places = tuple(axes.index(node.axes[axis]) for axis in long_axes(old))
        return broadcast(reshaped(made[0], _at(old, long_axes(old))), _at(node.shape, axes), places)
    if isinstance(node, Stacked):
        old, axes = node.operands[0].shape, long_axes(node.shape)
        parts = tuple(reshaped(x, _at(old, long_axes(old))) for x in made)
        return Stacked(_at(node.shape, axes), node.dtype, parts, axes.index(node.axis))
    if isinstance(node, OverlapAdded):
        return OverlapAdded(
            (*made[0].shape[:-2], node.shape[-1]), node.dtype, (made[0],), node.framing
        )
    if not isinstance(node, Elementwise | Selected | Fourier):
        operands = tuple(reshaped(new, x.shape) for new, x in zip(made, node.operands, strict=True))
        return dataclasses.replace(node, operands=operands) if operands else node

    old = node.operands[0].shape
    transformed = node.transform.axes if isinstance(node, Fourier) else ()
    axes = sorted({*long_axes(node.shape), *long_axes(old), *transformed})
    operands = tuple(reshaped(x, _at(old, axes)) for x in made)
    new = dataclasses.replace(node, shape=_at(node.shape, axes), operands=operands)
    if isinstance(new, Selected):
        new.selections = _at(new.selections, axes)
    elif isinstance(new, Fourier):
        new.transform = dataclasses.replace(new.transform, axes=tuple(map(axes.index, transformed)))
        new.before = {axes.index(axis): line for axis, line in new.before.items()}
        new.after = {axes.index(axis): line for axis, line in new.after.items()}
    return new
