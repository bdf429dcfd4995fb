"""Drops the axes of size 1, so that adding or removing one does not part two kernels."""

import dataclasses
from collections.abc import Sequence

from jaxops._compiler.ir import index_map, runs
from jaxops._compiler.ir.building import reduced, reindexed, reshaped, selected, uniform
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.index_map import Lines, long_axes, without_ones
from jaxops._compiler.ir.nodes import (
    Concatenate,
    Constant,
    Elementwise,
    Fourier,
    Input,
    Iota,
    Node,
    OverlapAdd,
    Reduce,
    Reindex,
    Reshape,
    Stack,
    Stored,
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


def _squeezed(node: Node, made: Sequence[Node]) -> Node:
    """Returns a node with the same elements, whose shape may differ by axes of size 1."""
    shape = without_ones(node.shape)
    # An input's readers share one reshape, by which the cost model tells that they form a stencil.
    if isinstance(node, Constant | Input):
        return reshaped(node, shape)
    if isinstance(node, Reshape):
        return reshaped(made[0], shape, eqn=node.eqn)
    if isinstance(node, Iota):
        if node.shape[node.axis] == 1:
            return uniform(shape, node.dtype, 0)
        return dataclasses.replace(node, shape=shape, axis=long_axes(node.shape).index(node.axis))
    if isinstance(node, Concatenate):
        axes = long_axes(node.shape)
        pairs = zip(made, node.operands, strict=True)
        parts = tuple(reshaped(new, _at(old.shape, axes)) for new, old in pairs)
        return dataclasses.replace(node, shape=shape, operands=parts, axis=axes.index(node.axis))
    if isinstance(node, Stack):
        parts = tuple(reshaped(x, without_ones(x.shape)) for x in made)
        axis = long_axes(node.shape).index(node.axis)
        return dataclasses.replace(node, shape=shape, operands=parts, axis=axis)
    if isinstance(node, OverlapAdd):
        old = node.operands[0].shape
        axes = sorted({*long_axes(old), node.point_axis, node.frame_axis})
        return dataclasses.replace(
            node,
            shape=(*without_ones(node.shape[:-1]), node.shape[-1]),
            operands=(reshaped(made[0], _at(old, axes)),),
            point_axis=axes.index(node.point_axis),
            frame_axis=axes.index(node.frame_axis),
        )
    if isinstance(node, Reindex) and not is_selection(node):
        old = node.operands[0].shape
        if node.index.movement == index_map.Movement.RESHAPE:
            return made[0]
        x = reshaped(made[0], without_ones(old))
        index = index_map.reshaping(node.shape, shape).after(node.index)
        return reindexed(x, index.after(index_map.reshaping(x.shape, old)), eqn=node.eqn)
    if not isinstance(node, Elementwise | Reindex | Fourier | Reduce | Stored):
        pairs = zip(made, node.operands, strict=True)
        return with_operands(node, [reshaped(new, old.shape) for new, old in pairs])

    old = node.operands[0].shape
    transformed = node.transform.axes if isinstance(node, Fourier) else ()
    axes = sorted({*long_axes(node.shape), *long_axes(old), *transformed})
    operands, shape = tuple(reshaped(x, _at(old, axes)) for x in made), _at(node.shape, axes)
    if isinstance(node, Fourier):
        numbers = {axis: i for i, axis in enumerate(axes)}
        return with_axes_renumbered(node, numbers, shape=shape, operands=operands)
    if isinstance(node, Reduce):
        return reduced(operands[0], node.combiner, map(axes.index, node.axes), eqn=node.eqn)
    if isinstance(node, Reindex):
        return _selection(operands[0], _at(node.index.lines, axes), node)
    return dataclasses.replace(node, shape=shape, operands=operands)


def _selection(x: Node, lines: Lines, origin: Reindex) -> Node:
    """Picks single indices first, which is a view, and then selects along the other axes."""
    shape = index_map.shape_of(lines)
    is_picked = [size == 1 < n for size, n in zip(shape, x.shape, strict=True)]
    if any(is_picked) and not all(map(runs.is_strided_slice, lines)):
        whole = index_map.all_of(x.shape)
        x = selected(x, tuple((whole, lines)[picked][i] for i, picked in enumerate(is_picked)))
        left = [axis for axis, picked in enumerate(is_picked) if not picked]
        x, lines = reshaped(x, _at(x.shape, left)), _at(lines, left)
    index = index_map.selection(x.shape, lines)
    return dataclasses.replace(origin, shape=index.shape, operands=(x,), index=index)
