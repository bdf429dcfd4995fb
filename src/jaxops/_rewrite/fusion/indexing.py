"""Recognises the equations that only select points, in all the forms that JAX writes them."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax.extend.core import JaxprEqn

from jaxops._rewrite.fusion import runs
from jaxops._rewrite.fusion.nodes import (
    MAX_RUNS,
    Constant,
    Node,
    Selections,
    Update,
    all_of,
    as_selected,
    changed_at,
    is_zero,
    selected,
)
from jaxops._rewrite.fusion.runs import Run


def split(eqn: JaxprEqn, x: Node) -> list[Node]:
    sizes, axis = list(map(int, eqn.params["sizes"])), eqn.params["axis"]
    starts = itertools.accumulate(sizes, initial=0)
    return [
        selected(x, changed_at(all_of(x.shape), axis, (run,))) for run in map(Run, sizes, starts)
    ]


def _slice(eqn: JaxprEqn, x: Node) -> Node:
    steps = eqn.params["strides"] or [1] * x.ndim
    axes = zip(eqn.outvars[0].aval.shape, eqn.params["start_indices"], steps, strict=True)
    return selected(x, tuple(runs.joined([Run(*map(int, axis))]) for axis in axes))


def _reverse(eqn: JaxprEqn, x: Node) -> Node:
    backwards = eqn.params["dimensions"]
    lines = (
        Run(n, n - 1, -1) if axis in backwards else Run(n, 0) for axis, n in enumerate(x.shape)
    )
    return selected(x, tuple(runs.joined([run]) for run in lines))


def _pad(eqn: JaxprEqn, x: Node, padding: Node) -> Node | None:
    widths = eqn.params["padding_config"]
    if not is_zero(padding) or any(gap for _, _, gap in widths):
        return None
    axes = zip(x.shape, widths, strict=True)
    return selected(x, tuple(runs.padded(n, int(low), int(high)) for n, (low, high, _) in axes))


def _from_one_source(parts: Sequence[Node], axis: int, line: runs.Selection) -> Node | None:
    """The parts must select alike from one array, but for `axis`, where the result has `line`."""
    found = {(x, changed_at(selections, axis, line)) for x, selections in map(as_selected, parts)}
    return selected(*found.pop()) if len(found) == 1 and len(line) <= MAX_RUNS else None


def _concatenate(eqn: JaxprEqn, *parts: Node) -> Node | None:
    axis = int(eqn.params["dimension"])
    lines = ([Run(x.shape[axis], None)] if is_zero(x) else as_selected(x)[1][axis] for x in parts)
    line = runs.joined(itertools.chain.from_iterable(lines))
    return _from_one_source([x for x in parts if not is_zero(x)], axis, line)


def _add(eqn: JaxprEqn, *terms: Node) -> Node | None:
    """The gradient of a roll pads each part of the line, and adds them."""
    (source, first), (other, second) = map(as_selected, terms)
    if source is not other or terms[0].shape != terms[1].shape:
        return None
    for axis, (a, b) in enumerate(zip(first, second, strict=True)):
        if not runs.overlap(runs.filled(a), runs.filled(b)):
            return _from_one_source(terms, axis, runs.overlaid(a, b))
    return None


def _box(
    x: Node, axes: Sequence[int], indices: Sequence[Node], sizes: Sequence[int]
) -> Selections | None:
    """None unless it is known, and within `x`, where every mode of indexing agrees."""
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
    return None if box is None else Update(x.shape, x.dtype, (x, update, *starts), eqn, box, 1)


def _scatter(eqn: JaxprEqn, x: Node, indices: Node, update: Node) -> Node | None:
    numbers = eqn.params["dimension_numbers"]
    # With a jaxpr, it applies a function to the old values.
    if indices.ndim != 1 or numbers.operand_batching_dims or eqn.params["update_jaxpr"] is not None:
        return None
    window = iter(update.shape)
    sizes = [1 if axis in numbers.inserted_window_dims else next(window) for axis in range(x.ndim)]
    box = _box(x, numbers.scatter_dims_to_operand_dims, [indices], sizes)
    return None if box is None else Update(x.shape, x.dtype, (x, indices, update), eqn, box, 2)


_RULES: dict[str, Callable[..., Any]] = {
    "slice": _slice,
    "rev": _reverse,
    "pad": _pad,
    "concatenate": _concatenate,
    "add": _add,
    "add_any": _add,
    "dynamic_slice": _dynamic_slice,
    "gather": _gather,
    "dynamic_update_slice": _dynamic_update,
    "scatter": _scatter,
}


def recognised(eqn: JaxprEqn, operands: Sequence[Node]) -> Node | None:
    rule = _RULES.get(eqn.primitive.name)
    return rule(eqn, *operands) if rule else None
