"""Computes a part of a node from parts of its operands, rather than from the whole node."""

import dataclasses
from collections.abc import Callable

from jaxops._compiler.ir import runs
from jaxops._compiler.ir.building import REPEATING, reindexed, uniform
from jaxops._compiler.ir.index_map import Axis, IndexMap, Lines, Movement, all_of, shape_of
from jaxops._compiler.ir.nodes import Elementwise, Fourier, Iota, Node, Reduce, movement_of

Part = Callable[[Node, Lines], Node]  # Returns a selection from a node.


def sliced(node: Node, lines: Lines, part: Part) -> Node | None:
    """Returns the selection from the node, or None if it cannot move ahead of the node.

    `lines` must have no zeros.
    """
    shape = shape_of(lines)
    if isinstance(node, Elementwise):
        operands = tuple(part(x, lines) for x in node.operands)
        return dataclasses.replace(node, shape=shape, operands=operands)
    if isinstance(node, Iota):
        if shape[node.axis] == 1:
            return uniform(shape, node.dtype, lines[node.axis][0].start)
        is_whole = lines[node.axis] == runs.whole(node.shape[node.axis])
        return dataclasses.replace(node, shape=shape) if is_whole else None
    if isinstance(node, Fourier | Reduce):
        (x,), axes = node.operands, node.transform.axes if isinstance(node, Fourier) else node.axes
        if any(lines[axis] != runs.whole(node.shape[axis]) for axis in axes):
            return None
        inner = tuple(runs.whole(n) if i in axes else lines[i] for i, n in enumerate(x.shape))
        return dataclasses.replace(node, shape=shape, operands=(part(x, inner),))
    if movement_of(node) not in (*REPEATING, Movement.TRANSPOSE):
        return None
    (x,), sources = node.operands, node.index.sources
    walked = dict(zip(sources, lines, strict=True))
    x = part(x, tuple(walked.get(i, line) for i, line in enumerate(all_of(x.shape))))
    walks = tuple(map(Axis, sources, all_of(shape)))
    return reindexed(x, IndexMap(x.shape, walks, (0,) * x.ndim), eqn=node.eqn)
