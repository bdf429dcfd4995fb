"""Recognises the equations that only move data, in all the forms that JAX writes, as index maps.

Each rule returns the node for an equation's result, or None if the equation has another form.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn, Primitive

from jaxops._compiler.ir import index_map, runs
from jaxops._compiler.ir.building import (
    broadcast,
    reduced,
    reindexed,
    reshaped,
    selected,
    selected_along,
)
from jaxops._compiler.ir.index_map import (
    Lines,
    Movement,
    all_of,
    changed_at,
)
from jaxops._compiler.ir.nodes import (
    Concatenate,
    Constant,
    Elementwise,
    Node,
    Stack,
    Update,
    is_selection,
    is_zero,
    movement_of,
)
from jaxops._compiler.ir.runs import Run


def parts(eqn: JaxprEqn, x: Node) -> list[Node]:
    """Imports a `split`, or an `unstack`, whose parts lose the axis."""
    axis = eqn.params["axis"]
    sizes = list(map(int, eqn.params.get("sizes", [1] * x.shape[axis])))
    starts = itertools.accumulate(sizes, initial=0)
    return [
        reshaped(selected_along(x, axis, (run,)), y.aval.shape)
        for run, y in zip(map(Run, sizes, starts), eqn.outvars, strict=True)
    ]


def _slice(eqn: JaxprEqn, x: Node) -> Node:
    shape, steps = eqn.outvars[0].aval.shape, eqn.params["strides"] or [1] * x.ndim
    axes = zip(shape, map(int, eqn.params["start_indices"]), map(int, steps), strict=True)
    return selected(x, tuple(runs.joined([Run(*axis)]) for axis in axes))


def _reverse(eqn: JaxprEqn, x: Node) -> Node:
    backwards = eqn.params["dimensions"]
    lines = (
        Run(n, n - 1, -1) if axis in backwards else Run(n, 0) for axis, n in enumerate(x.shape)
    )
    return selected(x, tuple(runs.joined([run]) for run in lines))


def _pad(eqn: JaxprEqn, x: Node, padding: Node) -> Node | None:
    widths = eqn.params["padding_config"]
    if any(gap for _, _, gap in widths):
        return None
    axes = zip(x.shape, widths, strict=True)
    if is_zero(padding):
        return selected(x, tuple(runs.padded(n, int(low), int(high)) for n, (low, high, _) in axes))
    if min(min(low, high) for low, high, _ in widths or [(0, 0, 0)]) < 0:
        return None
    for axis, (low, high, _) in enumerate(widths):
        before, after = (
            [broadcast(padding, changed_at(x.shape, axis, int(n)), ())] if n else []
            for n in (low, high)
        )
        x = _joined(eqn, [*before, x, *after], axis)
    return x


def _joined(eqn: JaxprEqn, parts: Sequence[Node], axis: int) -> Node:
    shape = changed_at(parts[0].shape, axis, sum(x.shape[axis] for x in parts))
    node = Concatenate(shape, parts[0].dtype, tuple(parts), axis, eqn=eqn)
    return node if len(parts) > 1 else parts[0]


def _as_selection(x: Node) -> tuple[Node, Lines]:
    if movement_of(x) == Movement.BROADCAST and x.ndim == x.operands[0].ndim:
        # Padding by the edge repeats a slice of size 1.
        source, lines = _as_selection(x.operands[0])
        if all(axis in (j, None) for j, axis in enumerate(x.index.sources)):
            sizes = zip(x.shape, x.operands[0].shape, strict=True)
            outer = ((Run(n, 0, int(n == m)),) for n, m in sizes)
            return source, tuple(map(runs.composed, outer, lines))
    return (x.operands[0], x.index.lines) if is_selection(x) else (x, all_of(x.shape))


def _from_one_source(parts: Sequence[Node], axis: int, line: runs.Runs) -> Node | None:
    """Returns the selection with `line` along `axis`, if the parts agree in all other respects."""
    found = {(x, changed_at(lines, axis, line)) for x, lines in map(_as_selection, parts)}
    return selected(*found.pop()) if len(found) == 1 and len(line) <= runs.MAX_RUNS else None


def _concatenate(eqn: JaxprEqn, *parts: Node) -> Node | None:
    axis = int(eqn.params["dimension"])
    lines = ([Run(x.shape[axis], None)] if is_zero(x) else _as_selection(x)[1][axis] for x in parts)
    line = runs.joined(itertools.chain.from_iterable(lines))
    sources = [x for x in parts if not is_zero(x)]
    found = _from_one_source(sources, axis, line) or _stack(eqn, *parts, axis=axis)
    return found or _joined(eqn, parts, axis)


def _stack(eqn: JaxprEqn, *parts: Node, axis: int | None = None) -> Node | None:
    result, axis = eqn.outvars[0].aval, int(eqn.params["axis"]) if axis is None else axis
    if not result.shape[axis] == len(parts) > 1:
        return None
    slices = tuple(reshaped(x, changed_at(result.shape, axis)) for x in parts)
    return Stack(result.shape, result.dtype, slices, axis, eqn=eqn)


def _add(eqn: JaxprEqn, *terms: Node) -> Node | None:
    """Recognises the gradient of a roll, which pads each part of the line and adds the two."""
    (source, first), (other, second) = map(_as_selection, terms)
    if source is not other or terms[0].shape != terms[1].shape:
        return None
    for axis, (a, b) in enumerate(zip(first, second, strict=True)):
        if not runs.overlap(runs.filled(a), runs.filled(b)):
            return _from_one_source(terms, axis, runs.overlaid(a, b))
    return None


def _box(
    x: Node, axes: Sequence[int], indices: Sequence[Node], sizes: Sequence[int]
) -> Lines | None:
    """Returns the box at those indices, if they are constants and it lies within `x`.

    Within the array, all of JAX's modes for indices out of range agree.
    """
    if not all(isinstance(index, Constant) for index in indices):
        return None
    values = [int(i) for index in indices for i in np.broadcast_to(index.value, index.shape).flat]
    starts = dict(zip(axes, values, strict=True))
    box = tuple((Run(int(size), starts.get(axis, 0)),) for axis, size in enumerate(sizes))
    is_within = (0 <= starts.get(axis, 0) <= n - sizes[axis] for axis, n in enumerate(x.shape))
    return box if all(is_within) else None


def _dynamic_slice(eqn: JaxprEqn, x: Node, *starts: Node) -> Node | None:
    box = _box(x, range(x.ndim), starts, eqn.params["slice_sizes"])
    return None if box is None else selected(x, box)


def _gather(eqn: JaxprEqn, x: Node, indices: Node) -> Node | None:
    numbers = eqn.params["dimension_numbers"]
    if indices.ndim != 1 or len(numbers.offset_dims) != x.ndim:
        return None
    box = _box(x, numbers.start_index_map, [indices], eqn.params["slice_sizes"])
    return None if box is None else selected(x, box)


def _dynamic_update(eqn: JaxprEqn, x: Node, update: Node, *starts: Node) -> Node | None:
    box = _box(x, range(x.ndim), starts, update.shape)
    return None if box is None else Update(x.shape, x.dtype, (x, update, *starts), box, 1, eqn=eqn)


def _scatter(
    combiner: Primitive | None, eqn: JaxprEqn, x: Node, indices: Node, update: Node
) -> Node | None:
    numbers = eqn.params["dimension_numbers"]
    # A plain scatter that has an `update_jaxpr` applies that function to the old values.
    is_applied = combiner is None and eqn.params["update_jaxpr"] is not None
    if indices.ndim != 1 or numbers.operand_batching_dims or is_applied:
        return None
    window = iter(update.shape)
    sizes = [1 if axis in numbers.inserted_window_dims else next(window) for axis in range(x.ndim)]
    box = _box(x, numbers.scatter_dims_to_operand_dims, [indices], sizes)
    return (
        None
        if box is None
        else Update(x.shape, x.dtype, (x, indices, update), box, 2, combiner, eqn=eqn)
    )


def _broadcast(eqn: JaxprEqn, x: Node) -> Node | None:
    places = tuple(map(int, eqn.params["broadcast_dimensions"]))
    is_ascending = list(places) == sorted(places)
    return broadcast(x, eqn.outvars[0].aval.shape, places) if is_ascending else None


def _reshape(eqn: JaxprEqn, x: Node) -> Node | None:
    if eqn.primitive.name == "reshape" and eqn.params["dimensions"] is not None:
        return None
    return reshaped(x, eqn.outvars[0].aval.shape, eqn=eqn)


def _reduce(combiner: Primitive | None, eqn: JaxprEqn, x: Node) -> Node | None:
    """Recognises a reduction that a kernel can run, or one that only removes axes of size 1."""
    shape = eqn.outvars[0].aval.shape
    kinds = "fc" if combiner is lax.add_p else "f"
    if combiner and x.dtype.kind in kinds and x.dtype.itemsize >= 4:
        x = reduced(x, combiner, map(int, eqn.params["axes"]), eqn=eqn)
    return reshaped(x, shape) if x.size == math.prod(shape) else None


def _transpose(eqn: JaxprEqn, x: Node) -> Node:
    order = list(map(int, eqn.params["permutation"]))
    return reindexed(x, index_map.transposition(x.shape, order), eqn=eqn)


def _own_transpose(eqn: JaxprEqn, x: Node) -> Node | None:
    """Other dtypes stay with jaxops' primitive, since XLA's may change the bits of their NaNs."""
    if eqn.params["implementation"] or x.dtype.kind not in "fc" or x.dtype.itemsize < 4:
        return None
    if eqn.params["conjugate"]:
        x = Elementwise(x.shape, x.dtype, (x,), lax.conj_p, {"input_dtype": x.dtype}, eqn=eqn)
    return reindexed(x, index_map.transposition(x.shape, eqn.params["axes"]), eqn=eqn)


TRANSPOSES: dict[str, Callable[..., Any]] = {
    "transpose": _transpose,
    "jaxops_transpose": _own_transpose,
}
RULES: dict[str, Callable[..., Any]] = {
    **TRANSPOSES,
    "slice": _slice,
    "rev": _reverse,
    "pad": _pad,
    "concatenate": _concatenate,
    "stack": _stack,
    "add": _add,
    "add_any": _add,
    "dynamic_slice": _dynamic_slice,
    "gather": _gather,
    "dynamic_update_slice": _dynamic_update,
    "scatter": functools.partial(_scatter, None),
    lax.scatter_add_p.name: functools.partial(_scatter, lax.add_p),
    lax.scatter_mul_p.name: functools.partial(_scatter, lax.mul_p),
    "broadcast_in_dim": _broadcast,
    **dict.fromkeys(("reshape", "squeeze"), _reshape),
    "reduce_sum": functools.partial(_reduce, lax.add_p),
    "reduce_max": functools.partial(_reduce, lax.max_p),
    "reduce_min": functools.partial(_reduce, lax.min_p),
    "reduce_prod": functools.partial(_reduce, None),
}
