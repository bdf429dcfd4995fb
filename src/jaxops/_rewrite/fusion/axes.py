"""Takes a transform apart by axis, and a part into its selections, casts and bare transform."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
from jax import lax

from jaxops._fourier.fft import Kind
from jaxops._rewrite.fusion import runs
from jaxops._rewrite.fusion.nodes import (
    AxisTransform,
    Elementwise,
    Fourier,
    Node,
    Selected,
    all_of,
    changed_at,
)


def along(node: Fourier, x: Node, some: Sequence[int], is_last: bool) -> Fourier:
    """The part of a transform along some of its axes, applied to `x`."""
    whole = node.transform
    axes = tuple(axis for axis in whole.axes if axis in some)
    has_half = whole.axes[-1] in axes
    transform = dataclasses.replace(
        whole,
        axes=axes,
        lengths=tuple(whole.lengths[whole.axes.index(axis)] for axis in axes),
        out_extents=tuple(node.shape[axis] for axis in axes),
        kind=whole.kind if has_half else Kind.COMPLEX,
        interior_weight=whole.interior_weight if has_half else 1.0,
        real_output=whole.real_output and is_last,
        # Scaling a small spectrum down any earlier could make it subnormal.
        scale=whole.scale if is_last else 1.0,
    )
    result = transform.result(x)
    shape, dtype = result.shape, np.dtype(result.dtype)
    before, after = ({axis: lines[axis] for axis in axes} for lines in (node.before, node.after))
    return Fourier(shape, dtype, (x,), transform, before, after, node.eqn)


def place_of(node: Fourier, axis: int) -> int:
    """A real axis comes first going forward, and last going back. Any other has place 0."""
    kind = node.transform.kind if axis == node.transform.axes[-1] else Kind.COMPLEX
    return {Kind.REAL_TO_HALF: -1, Kind.COMPLEX: 0, Kind.HALF_TO_REAL: 1}[kind]


def in_steps(node: Fourier, add: Callable[[Node], Node] = lambda node: node) -> Node:
    """It has one axis. Each new node goes through `add`."""
    transform, (x,) = node.transform, node.operands
    (axis,), (length,), kind = transform.axes, transform.lengths, transform.kind

    def select(x: Node, line: runs.Selection) -> Node:
        if line == runs.whole(x.shape[axis]):
            return x
        shape = changed_at(x.shape, axis, runs.size_of(line))
        return add(Selected(shape, x.dtype, (x,), changed_at(all_of(x.shape), axis, line)))

    complex_ = np.result_type(node.dtype, np.complex64)
    if kind != Kind.REAL_TO_HALF and x.dtype != complex_:
        params = {"new_dtype": complex_, "weak_type": False, "sharding": None}
        x = add(Elementwise(x.shape, complex_, (x,), lax.convert_element_type_p, params))
    x = select(x, node.before[axis])
    shape = changed_at(x.shape, axis, length // 2 + 1 if kind == Kind.REAL_TO_HALF else length)
    dtype = node.dtype if kind == Kind.HALF_TO_REAL else complex_
    x = select(add(AxisTransform(shape, dtype, (x,), transform, node.eqn)), node.after[axis])
    if x.dtype != node.dtype:
        x = add(Elementwise(x.shape, node.dtype, (x,), lax.real_p, {}))
    return x
