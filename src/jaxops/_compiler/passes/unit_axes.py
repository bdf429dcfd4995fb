"""Drops the axes of size 1, so that adding or removing one does not part two kernels."""

import dataclasses
from collections.abc import Sequence

from jaxops._compiler.ir import index_map
from jaxops._compiler.ir.building import reindexed, reshaped
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.index_map import Shape, long_axes
from jaxops._compiler.ir.nodes import (
    Constant,
    Elementwise,
    Fourier,
    Node,
    OverlapAdd,
    Reindex,
    Stack,
    is_selection,
)
from jaxops._compiler.ir.rewriting import rebuild, with_operands
from jaxops._compiler.ir.transforms import with_axes_renumbered


def drop_unit_axes(graph: Graph) -> Graph:
    if not any(1 in node.shape for node in graph.nodes):
        return graph
    pairs = zip(rebuild(graph, _squeezed).results, graph.results, strict=True)
    return graph.with_results([reshaped(new, old.shape) for new, old in pairs])


def _at(values: Sequence, axes: Sequence[int]) -> tuple:
    return tuple(values[axis] for axis in axes)


def _without_ones(shape: Shape) -> Shape:
    return _at(shape, long_axes(shape))


def _squeezed(node: Node, made: Sequence[Node]) -> Node:
    """Returns a node with the same elements, whose shape may differ by axes of size 1."""
    shape = _without_ones(node.shape)
    if isinstance(node, Constant):
        return reshaped(node, shape)
    if isinstance(node, Stack):
        parts = tuple(reshaped(x, _without_ones(x.shape)) for x in made)
        axis = long_axes(node.shape).index(node.axis)
        return dataclasses.replace(node, shape=shape, operands=parts, axis=axis)
    if isinstance(node, OverlapAdd):
        shape = (*made[0].shape[:-2], node.shape[-1])
        return dataclasses.replace(node, shape=shape, operands=tuple(made))
    if isinstance(node, Reindex) and not is_selection(node):
        old = node.operands[0].shape
        if node.index.movement == index_map.Movement.RESHAPE:
            return made[0]
        x = reshaped(made[0], _without_ones(old))
        index = index_map.reshaping(node.shape, shape).after(node.index)
        return reindexed(x, index.after(index_map.reshaping(x.shape, old)), eqn=node.eqn)
    if not isinstance(node, Elementwise | Reindex | Fourier):
        pairs = zip(made, node.operands, strict=True)
        return with_operands(node, [reshaped(new, old.shape) for new, old in pairs])

    old = node.operands[0].shape
    transformed = node.transform.axes if isinstance(node, Fourier) else ()
    axes = sorted({*long_axes(node.shape), *long_axes(old), *transformed})
    operands, shape = tuple(reshaped(x, _at(old, axes)) for x in made), _at(node.shape, axes)
    if isinstance(node, Fourier):
        numbers = {axis: i for i, axis in enumerate(axes)}
        return with_axes_renumbered(node, numbers, shape=shape, operands=operands)
    if isinstance(node, Reindex):
        index = index_map.selection(operands[0].shape, _at(node.index.lines, axes))
        return dataclasses.replace(node, shape=shape, operands=operands, index=index)
    return dataclasses.replace(node, shape=shape, operands=operands)
