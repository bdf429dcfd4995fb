"""Recognises an overlap-add that is written with padding and reshapes, and absorbs its crop.

`jax.scipy.signal.istft` cuts each frame into S blocks of one hop, and makes a row of each frame's
s-th block. It pads the rows, and reads them again as rows that are one block shorter. That shifts
row s by s blocks, so the sum of the rows is the signal.
"""

import dataclasses

from jax import lax

from jaxops._compiler.ir import runs
from jaxops._compiler.ir.building import reshaped
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.index_map import Movement, all_of, changed_at
from jaxops._compiler.ir.nodes import Node, OverlapAdd, Reduce, Reshape, is_selection, movement_of
from jaxops._compiler.ir.rewriting import Uses, rewrite


def recognise_overlap_adds(graph: Graph) -> Graph:
    return rewrite(graph, _sum_of_shifted_rows, _cropped)


def _resized_from(node: Node, axis: int) -> Node:
    """Returns the operand of a selection that only pads or crops the end of that axis.

    Any other node is its own operand, at the same size.
    """
    if not is_selection(node):
        return node
    (x,), axis = node.operands, axis % node.ndim
    line = runs.padded(x.shape[axis], 0, node.shape[axis] - x.shape[axis])
    return x if node.index.lines == changed_at(all_of(x.shape), axis, line) else node


def _sum_of_shifted_rows(node: Node, uses: Uses) -> Node | None:
    if not (isinstance(node, Reduce) and node.combiner is lax.add_p):
        return None
    (rows,) = node.operands
    if node.axes != (rows.ndim - 2,) or not isinstance(rows, Reshape):
        return None
    flat, batch = _resized_from(rows.operands[0], -1), rows.shape[:-2]
    if not isinstance(flat, Reshape) or (padded := flat.operands[0]).shape[:-3] != batch:
        return None
    blocks, rank = _resized_from(padded, -2), len(batch)
    order = (*range(rank), rank + 1, rank, rank + 2)
    if movement_of(blocks) != Movement.TRANSPOSE or blocks.index.sources != order:
        return None
    (count, frames, hop), room = blocks.shape[-3:], padded.shape[-2]
    is_shifted = rows.shape[-2:] == (count, (room - 1) * hop) and flat.shape[:-1] == batch
    if not is_shifted or not 1 < count <= room - frames + 1 or frames < 2:
        return None
    if node.dtype.name not in ("float32", "float64") or not isinstance(
        cut := blocks.operands[0], Reshape
    ):
        return None
    if (whole := cut.operands[0]).shape[-2:] != (frames, count * hop):
        return None
    x = _resized_from(whole, -1)
    x = x if hop <= x.shape[-1] <= whole.shape[-1] else whole
    x = x.operands[0] if isinstance(x, Reshape) and x.operands[0].shape[-2:] == x.shape[-2:] else x
    axes = (x.ndim - 1, x.ndim - 2)
    total = OverlapAdd((*x.shape[:-2], rows.shape[-1]), x.dtype, (x,), hop, 0, *axes, eqn=node.eqn)
    return reshaped(total, node.shape)


def _cropped(node: Node, uses: Uses) -> Node | None:
    """Folds in a crop of the signals, if that starts within the first frame."""
    if not is_selection(node):
        return None
    (x,), *others, line = node.operands, *node.index.lines
    total = x
    while uses[total] == 1 and (
        isinstance(total, Reshape) or movement_of(total) == Movement.RESHAPE
    ):
        (total,) = total.operands
    if not isinstance(total, OverlapAdd) or uses[total] > 1:
        return None
    (samples, start, step), *_ = line
    is_crop = runs.is_strided_slice(line) and step == 1 and (*others,) == all_of(x.shape[:-1])
    if (
        not is_crop
        or x.shape[-1] != total.shape[-1]
        or (lead := total.lead + (start or 0)) > total.length
    ):
        return None
    shape = (*total.shape[:-1], samples)
    return reshaped(dataclasses.replace(total, shape=shape, lead=lead), node.shape)
