"""Constructors of nodes, which simplify constants and data movement as they build."""

import functools
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.extend.core import Primitive

from jaxops._compiler.ir import index_map, runs
from jaxops._compiler.ir.index_map import (
    IndexMap,
    Lines,
    Movement,
    Shape,
    all_of,
    changed_at,
    long_axes,
    without_ones,
)
from jaxops._compiler.ir.nodes import (
    Constant,
    Elementwise,
    Fourier,
    Node,
    Reduce,
    Reindex,
    Reshape,
    Scale,
    Update,
    is_primitive,
    is_selection,
    is_zero,
    movement_of,
    uniform_value,
)

REPEATING = (Movement.RESHAPE, Movement.BROADCAST)  # These keep the elements in their order.


def uniform(shape: Shape, dtype: np.dtype, value: Any) -> Constant:
    return Constant(shape, dtype, (), np.asarray(value, dtype).reshape([1] * len(shape)))


def table_along(axis: int, values: np.ndarray, shape: Shape) -> Node:
    """Returns a constant of that shape, which has the given values along one axis."""
    return broadcast(Constant(values.shape, values.dtype, (), values), shape, (axis,))


def reindexed(x: Node, index: IndexMap, **fields: Any) -> Node:
    """Applies any index map. A new node gets the given fields, such as its `eqn`."""
    if index.movement == Movement.SELECT:
        return selected(x, index.lines)
    if uniform_value(x) is not None:
        return uniform(index.shape, x.dtype, x.value)
    if index.movement == Movement.RESHAPE and index.shape == x.shape:
        return x
    if index.movement in REPEATING and movement_of(x) in REPEATING:
        return reindexed(x.operands[0], index.after(x.index), **fields)
    if index.movement == Movement.TRANSPOSE == movement_of(x):
        return reindexed(x.operands[0], index.after(x.index), **fields)
    if index.movement == Movement.RESHAPE and isinstance(x, Constant):
        sizes = [1 if axis is None else x.value.shape[axis] for axis in index.sources]
        return Constant(index.shape, x.dtype, (), x.value.reshape(sizes))
    return Reindex(index.shape, x.dtype, (x,), index, **fields)


def reshaped(x: Node, shape: Shape, **fields: Any) -> Node:
    """Returns the same elements in another shape. A new `Reshape` gets the given fields."""
    if x.shape == shape:
        return x
    if without_ones(x.shape) == without_ones(shape):
        return reindexed(x, index_map.reshaping(x.shape, shape))
    if isinstance(x, Reshape) or movement_of(x) == Movement.RESHAPE:
        return reshaped(x.operands[0], shape, **fields)
    if uniform_value(x) is not None:
        return uniform(shape, x.dtype, x.value)
    return Reshape(shape, x.dtype, (x,), **fields)


def applied(primitive: Primitive, *operands: Node, dtype: Any = None, **params: Any) -> Elementwise:
    """Returns an elementwise node. Its dtype is that of its last operand, unless one is given."""
    last, params = operands[-1], params or _default_parameters(primitive)
    return Elementwise(last.shape, np.dtype(dtype or last.dtype), operands, primitive, params)


@functools.cache
def _default_parameters(primitive: Primitive) -> dict[str, Any]:
    """Newer versions of JAX give a product a parameter, which it must have even if it is unset."""
    return jax.make_jaxpr(lax.mul)(1.0, 1.0).eqns[0].params if primitive is lax.mul_p else {}


def cast(x: Node, dtype: np.dtype) -> Node:
    params = {"new_dtype": dtype, "weak_type": False, "sharding": None}
    step = Elementwise(x.shape, dtype, (x,), lax.convert_element_type_p, params)
    return x if x.dtype == dtype else step


def conjugated(x: Node) -> Node:
    if is_primitive(x, "conj") and x.operands[0].dtype == x.dtype:
        return x.operands[0]
    return applied(lax.conj_p, x, input_dtype=x.dtype) if x.dtype.kind == "c" else x


def reduced(x: Node, combiner: Primitive, axes: Iterable[int], **fields: Any) -> Node:
    axes = tuple(sorted(axis for axis in axes if x.shape[axis] > 1))
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    return Reduce(shape, x.dtype, (x,), combiner, axes, **fields) if axes else x


def broadcast(x: Node, shape: Shape, places: Shape) -> Node:
    """`places` has the result's axis for each axis of `x`, in ascending order."""
    return x if x.shape == shape else reindexed(x, index_map.broadcasting(x.shape, shape, places))


def selected_along(x: Node, axis: int, line: runs.Runs) -> Node:
    return selected(x, changed_at(all_of(x.shape), axis, line))


def selected(x: Node, lines: Lines) -> Node:
    """Selects along each axis, from as near to the data's source as costs nothing."""
    if lines == all_of(x.shape):
        return x
    shape, has_zeros = index_map.shape_of(lines), any(map(runs.has_zeros, lines))
    if not all(map(runs.without_zeros, lines)) or (has_zeros and is_zero(x)):
        return uniform(shape, x.dtype, 0)
    if uniform_value(x) is not None and not has_zeros:
        return uniform(shape, x.dtype, x.value)
    if isinstance(x, Constant) and not has_zeros:
        value = x.value
        for axis in long_axes(value.shape):
            value = value.take(runs.indices(lines[axis]), axis)
        return Constant(shape, x.dtype, (), value)
    x = _before_updates(x, lines)
    if is_selection(x):
        both = tuple(map(runs.composed, lines, x.index.lines))
        if max(map(len, both)) <= runs.MAX_RUNS:
            return selected(x.operands[0], both)
    if movement_of(x) == Movement.BROADCAST and not has_zeros:
        (source,), places = x.operands, {axis: j for j, axis in enumerate(x.index.sources)}
        inner = [lines[places[i]] if i in places else runs.whole(1) for i in range(source.ndim)]
        source = selected(source, tuple(inner))
        return broadcast(source, shape, tuple(places.get(i, 0) for i in range(source.ndim)))
    return Reindex(shape, x.dtype, (x,), index_map.selection(x.shape, lines))


def _before_updates(x: Node, lines: Lines) -> Node:
    """Skips the updates of `x` that touch none of the selected elements."""
    base = x
    while isinstance(base, Update) and not all(map(runs.overlap, lines, base.box)):
        base = base.operands[0]
    # XLA would have to copy an array in memory that is still read after it has been updated.
    is_moved = movement_of(base) in (Movement.SELECT, Movement.BROADCAST, Movement.TRANSPOSE)
    is_computed = isinstance(base, Update | Constant | Elementwise | Scale | Fourier)
    return base if is_moved or is_computed else x
