"""Builds `Fourier` nodes, and takes them apart: by axis, into steps, or into an unfused call."""

import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from jax import lax

from jaxops._compiler.ir import index_map, runs
from jaxops._compiler.ir.building import cast
from jaxops._compiler.ir.cosines import cosine_steps
from jaxops._compiler.ir.index_map import all_of, changed_at
from jaxops._compiler.ir.nodes import AxisTransform, Elementwise, Fourier, NativeCall, Node, Reindex
from jaxops._fourier.along_axes import MAX_RESIZED_AXES
from jaxops._fourier.fft import Kind, Transform


def kind_of(node: Node) -> Kind | None:
    """Returns the kind of a Fourier transform, and None for any other node, a DCT included."""
    is_fourier = isinstance(node, Fourier) and isinstance(node.transform, Transform)
    return node.transform.kind if is_fourier else None


def signature_of(node: Fourier) -> Hashable:
    """Returns a key that is equal for two transforms which do the same to their operands."""
    (x,) = node.operands
    selections = (tuple(sorted(lines.items())) for lines in (node.before, node.after))
    # The order of the axes matters only if the last one has a half spectrum.
    last = node.transform.axes[-1] * (kind_of(node) not in (None, Kind.COMPLEX))
    lengths = sorted(zip(node.transform.axes, node.transform.lengths, strict=True))
    bare = dataclasses.replace(node.transform, axes=(last,), lengths=(), out_extents=())
    return bare, *lengths, x.shape, x.dtype, node.eqn.ctx, *selections


def kind_along(transform: Any, axis: int) -> Kind:
    """Only the last of a transform's axes can be real."""
    is_last = isinstance(transform, Transform) and axis == transform.axes[-1]
    return transform.kind if is_last else Kind.COMPLEX


def extents_along(transform: Any, axis: int) -> tuple[int, int]:
    """Returns how many points the bare transform reads along that axis, and how many it makes."""
    length, kind = transform.lengths[transform.axes.index(axis)], kind_along(transform, axis)
    read = length // 2 + 1 if kind == Kind.HALF_TO_REAL else length
    return read, length // 2 + 1 if kind == Kind.REAL_TO_HALF else length


def _resized(old: int, new: int) -> runs.Runs:
    return runs.padded(old, 0, new - old)


def transformed(x: Node, transform: Any, eqn: Any, folded: tuple[str, ...] = ()) -> Fourier:
    """Returns the node for a call of the primitive, which pads or crops each axis at its end."""
    shape, _, dtype, _ = transform.result(x)
    before, after = {}, {}
    for axis in transform.axes:
        read, made = extents_along(transform, axis)
        before[axis], after[axis] = _resized(x.shape[axis], read), _resized(made, shape[axis])
    return Fourier(shape, np.dtype(dtype), (x,), transform, before, after, folded, eqn=eqn)


def reads_plainly(node: Fourier, axis: int) -> bool:
    """Whether the primitive's own padding or cropping gives the node's input along that axis."""
    read = extents_along(node.transform, axis)[0]
    return node.before[axis] == _resized(node.operands[0].shape[axis], read)


def inputs_of(node: Fourier, axis: int, length: int) -> range:
    """Returns the points of a transform's line that are not padding."""
    return runs.window(runs.filled(node.before[axis]), length)


def writes_plainly(node: Fourier, axis: int) -> bool:
    """Whether the primitive's own padding or cropping gives the node's result along that axis."""
    return node.after[axis] == _resized(extents_along(node.transform, axis)[1], node.shape[axis])


def as_call(node: Fourier, unfused: str = "") -> Node:
    """Returns the transform as one call, between any selections that the primitive cannot make."""
    (x,), axes = node.operands, node.transform.axes
    may_resize = len(axes) <= MAX_RESIZED_AXES
    if not (may_resize and all(reads_plainly(node, axis) for axis in axes)):
        # The call still pads at the ends, unless XLA must write zeros anyway.
        lines = {
            i: line[:-1] if line[-1].start is None else line for i, line in node.before.items()
        }
        pads = may_resize and not any(map(runs.has_zeros, lines.values()))
        x = _selected_lines(x, lines if pads else node.before)
    crops = may_resize and all(writes_plainly(node, axis) for axis in axes)
    extents = (node.shape[i] if crops else extents_along(node.transform, i)[1] for i in axes)
    transform = dataclasses.replace(node.transform, out_extents=tuple(extents))
    shape = transform.result(x).shape
    call = NativeCall(shape, node.dtype, (x,), transform, eqn=node.eqn, unfused=unfused)
    return call if crops else _selected_lines(call, node.after)


def _selected_lines(x: Node, lines: dict[int, runs.Runs]) -> Node:
    every = tuple(lines.get(axis, line) for axis, line in enumerate(all_of(x.shape)))
    if every == all_of(x.shape):
        return x
    index = index_map.selection(x.shape, every)
    return Reindex(index.shape, x.dtype, (x,), index)


def with_operand_cropped(node: Fourier) -> Fourier:
    """Makes the crops of a transform's input a node of their own, ahead of the transform.

    If the axes are then transformed one at a time, the first takes no line that another discards.
    """
    (x,), before, crops = node.operands, dict(node.before), {}
    for axis, line in node.before.items():
        if len(used := runs.covered(line)) == 1:
            crops[axis] = used
            before[axis] = runs.composed(line, runs.restored(used, x.shape[axis]))
    return dataclasses.replace(node, operands=(_selected_lines(x, crops),), before=before)


def along(node: Fourier, x: Node, some: Sequence[int], is_last: bool) -> Fourier:
    """Returns the part of a transform along some of its axes, applied to `x`."""
    whole = node.transform
    axes = tuple(axis for axis in whole.axes if axis in some)
    transform = dataclasses.replace(
        whole,
        axes=axes,
        lengths=tuple(whole.lengths[whole.axes.index(axis)] for axis in axes),
        out_extents=tuple(node.shape[axis] for axis in axes),
        # Scaling a small spectrum down any earlier could make it subnormal.
        scale=whole.scale if is_last else 1.0,
    )
    if isinstance(whole, Transform):
        has_half = whole.axes[-1] in axes
        transform = dataclasses.replace(
            transform,
            kind=whole.kind if has_half else Kind.COMPLEX,
            interior_weight=whole.interior_weight if has_half else 1.0,
            real_output=whole.real_output and is_last,
        )
    before, after = ({axis: lines[axis] for axis in axes} for lines in (node.before, node.after))
    return dataclasses.replace(transformed(x, transform, node.eqn), before=before, after=after)


def rank_of_axis(node: Fourier, axis: int) -> int:
    """Orders a transform's axes: a real one must come first going forward, and last going back."""
    ranks = {Kind.REAL_TO_HALF: -1, Kind.COMPLEX: 0, Kind.HALF_TO_REAL: 1}
    return ranks[kind_along(node.transform, axis)]


def in_steps(node: Fourier) -> Node:
    """Splits a transform along one axis into its casts, its selections and the bare transform."""
    transform, (x,) = node.transform, node.operands
    if not isinstance(transform, Transform):
        y = cosine_steps(_selected_lines(x, node.before), transform, node.eqn)
        return _selected_lines(y, node.after)
    (axis,), kind = transform.axes, transform.kind
    complex_ = np.result_type(node.dtype, np.complex64)
    x = _selected_lines(x if kind == Kind.REAL_TO_HALF else cast(x, complex_), node.before)
    shape = changed_at(x.shape, axis, extents_along(transform, axis)[1])
    dtype = node.dtype if kind == Kind.HALF_TO_REAL else complex_
    x = _selected_lines(AxisTransform(shape, dtype, (x,), transform, eqn=node.eqn), node.after)
    return x if x.dtype == node.dtype else Elementwise(x.shape, node.dtype, (x,), lax.real_p, {})


def with_axes_renumbered(node: Fourier, numbers: Any, **fields: Any) -> Fourier:
    """Returns the transform with each axis `i` renamed `numbers[i]`, and those other changes."""
    axes = tuple(numbers[axis] for axis in node.transform.axes)
    return dataclasses.replace(
        node,
        transform=dataclasses.replace(node.transform, axes=axes),
        before={numbers[axis]: line for axis, line in node.before.items()},
        after={numbers[axis]: line for axis, line in node.after.items()},
        **fields,
    )
