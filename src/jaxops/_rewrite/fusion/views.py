"""Recognises the equations whose result a kernel can read from their operand, by strides."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax.extend.core import JaxprEqn

from jaxops._rewrite.fusion import runs
from jaxops._rewrite.fusion.nodes import (
    Broadcast,
    Elementwise,
    Node,
    Reshaped,
    Selected,
    Strided,
    broadcast,
    long_axes,
    reshaped,
)

_RESHAPES = ("reshape", "squeeze", "reduce_sum", "reduce_prod", "reduce_max", "reduce_min")


def as_view(node: Node) -> tuple[np.ndarray, np.ndarray] | None:
    """`starts` and `steps` as a Strided has them, if its elements are its first operand's."""
    if not isinstance(node, Broadcast | Reshaped | Selected | Strided):
        return None
    x = node.operands[0]
    starts, steps = np.zeros(x.ndim, np.int64), np.zeros((x.ndim, node.ndim), np.int64)
    if isinstance(node, Strided):
        starts[:], steps[:] = node.starts, node.steps
    elif isinstance(node, Selected):
        # XLA would compute only the slice of an elementwise operand.
        if isinstance(x, Elementwise) or not all(map(runs.is_strided_slice, node.selections)):
            return None
        starts[:] = np.array([run.start for (run,) in node.selections])
        steps[:] = np.diag([run.step for (run,) in node.selections])
    else:
        sources = long_axes(x.shape)
        axes = (
            node.axes
            if isinstance(node, Broadcast)
            else dict(zip(sources, long_axes(node.shape), strict=True))
        )
        steps[sources, [axes[i] for i in sources]] = 1
    return starts, steps


def recognised(
    eqn: JaxprEqn, operands: Sequence[Node], value_of: Callable[[Any], Any]
) -> Node | None:
    """`value_of` gives an atom's value if that is a constant, and otherwise None."""
    name, params, result = eqn.primitive.name, eqn.params, eqn.outvars[0].aval
    if name == "broadcast_in_dim":
        axes = tuple(map(int, params["broadcast_dimensions"]))
        return broadcast(operands[0], result.shape, axes) if list(axes) == sorted(axes) else None
    if name == "transpose":
        return _transpose(eqn, *operands)
    if name == "gather":
        return _frames(eqn, operands[0], operands[1], value_of)
    if name in _RESHAPES and params.get("dimensions" if name == "reshape" else "") is None:
        old, new = ([n for n in shape if n > 1] for shape in (operands[0].shape, result.shape))
        return reshaped(operands[0], result.shape) if old == new else None
    return None


def _transpose(eqn: JaxprEqn, x: Node) -> Node | None:
    order, shape = list(eqn.params["permutation"]), eqn.outvars[0].aval.shape
    moved = [order[axis] for axis in long_axes(shape)]
    if moved == sorted(moved):
        return reshaped(x, shape)
    # If the last axis moves, no load is contiguous.
    if moved[-1] != max(moved):
        return None
    steps = tuple(tuple(int(axis == source) for source in order) for axis in range(x.ndim))
    return Strided(shape, x.dtype, (x,), eqn, (0,) * x.ndim, steps)


def _frames(eqn: JaxprEqn, x: Node, indices: Node, value_of: Callable[[Any], Any]) -> Node | None:
    """A gather of evenly spaced windows, which is how signals are cut into frames."""
    numbers, shape = eqn.params["dimension_numbers"], eqn.outvars[0].aval.shape
    if numbers.operand_batching_dims or not shape or (value := value_of(eqn.invars[1])) is None:
        return None
    value = np.broadcast_to(value, indices.shape).astype(np.int64)
    starts, steps = np.zeros(x.ndim, np.int64), np.zeros((x.ndim, len(shape)), np.int64)
    kept = [axis for axis in range(x.ndim) if axis not in numbers.collapsed_slice_dims]
    steps[kept, list(numbers.offset_dims)] = 1
    counted = [axis for axis in range(len(shape)) if axis not in numbers.offset_dims]
    for axis, index in zip(numbers.start_index_map, np.moveaxis(value, -1, 0), strict=True):
        starts[axis] = index.flat[0]
        for i, own in enumerate(counted):
            differences = np.diff(index, axis=i)
            steps[axis, own] = differences.flat[0] if differences.size else 0
            if (differences != steps[axis, own]).any():
                return None
        # Within the array, every mode of indexing agrees.
        if index.min() < 0 or index.max() + eqn.params["slice_sizes"][axis] > x.shape[axis]:
            return None
    if steps[:, -1].tolist() != [0] * (x.ndim - 1) + [1]:
        return None
    return Strided(
        shape, x.dtype, (x, indices), eqn, tuple(starts.tolist()), tuple(map(tuple, steps.tolist()))
    )
