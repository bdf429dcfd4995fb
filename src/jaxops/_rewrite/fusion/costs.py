"""Decides what is worth fusing. Costs are times for one byte, in those of a simple instruction.

On the CPU a kernel interprets its instructions, so a step of real arithmetic takes longer there
than in XLA's compiled loops. That is repaid by the trips through memory that it saves, and by
complex arithmetic, which XLA hardly vectorises. On a GPU both are compiled, and only trips count.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax.extend.core import JaxprEqn

from jaxops._core import native
from jaxops._fourier.fast_length import is_smooth
from jaxops._fourier.fft import Kind, Transform
from jaxops._rewrite.fusion import runs
from jaxops._rewrite.fusion.device import Device
from jaxops._rewrite.fusion.elementwise import DOUBLE, LIBRARY_FUNCTIONS, SINGLE, fits
from jaxops._rewrite.fusion.nodes import (
    Broadcast,
    Elementwise,
    Fourier,
    Node,
    Opaque,
    Reshaped,
    Residual,
    Selected,
    Stacked,
)

_TRIP = 6.0  # Writing an array and reading it again.
_CALL_BYTES = 4096  # A call costs as much as a trip of this many bytes.
_REAL_STEP, _LIBRARY_STEP, _COMPLEX_STEP = 0.7, 6.0, -2.0  # Beyond what XLA takes.
# Splitting a transform by axis costs this much for each line, which the shortest bear most of.
_SPLIT = 96.0
_FREE_STEPS = ("real", "imag", "complex")

_MIN_LENGTH = 8  # A shorter line does not repay the calls of its instructions.
# Longer lines leave the cache. A GPU's limits are in cuda/tuning.h.
_MAX_CPU_STRIDED_LENGTH, _MAX_CPU_LENGTH = 8192, 1 << 28
# XLA makes these within the loop of their user, but a kernel needs them in memory.
_MADE_IN_PLACE = {"iota", "transpose", "gather", "concatenate", "pad", "dynamic_slice", "select_n"}
_MADE_IN_PLACE |= {"eq", "ne", "lt", "le", "gt", "ge", "add", "sub", "mul"}


def why_unfused(eqn: JaxprEqn, device: Device) -> str:
    """For a call of the FFT's primitive. It is empty if the transform may fuse."""
    params = eqn.params
    return why_transform_is_unfused(
        params["transform"], eqn.invars[0].aval, params["implementation"], device
    )


def why_transform_is_unfused(
    transform: Transform, x: Any, implementation: str | None, device: Device
) -> str:
    if implementation is not None:
        return "it names its implementation"
    long = long_axes_of(transform, x, device)
    if x.ndim + bool(long) > native.cpu_module().MAX_BATCH_RANK + 1:
        return "it has too many axes"
    for axis, length in zip(transform.axes, transform.lengths, strict=True):
        if not is_smooth(length):
            return f"length {length} has a prime factor above 13"
        if length < _MIN_LENGTH:
            return f"length {length} is too short to gain"
        if axis in long and not row_lengths(length, device):
            return f"lines of {length} points would not stay on the chip"
    return ""


def _longest_line(device: Device, is_strided: bool, point_bytes: int) -> int:
    if not device.is_gpu:
        return _MAX_CPU_STRIDED_LENGTH if is_strided else _MAX_CPU_LENGTH
    module = native.cpu_module()
    return module.GPU_STRIDED_LENGTH if is_strided else module.GPU_LINE_BYTES // point_bytes


def _is_strided(x: Any, axis: int) -> bool:
    return any(size > 1 for size in x.shape[axis + 1 :])


def long_axes_of(transform: Transform, x: Any, device: Device) -> list[int]:
    """Those along which the lines of its operand `x` would not stay on the chip."""

    def is_long(axis: int, length: int) -> bool:
        in_pairs = transform.kind != Kind.COMPLEX and axis == transform.axes[-1] and length % 2 == 0
        point_bytes = np.finfo(x.dtype).dtype.itemsize * (1 if in_pairs else 2)
        return length > _longest_line(device, _is_strided(x, axis), point_bytes)

    pairs = zip(transform.axes, transform.lengths, strict=True)
    return [axis for axis, length in pairs if is_long(axis, length)]


def row_lengths(length: int, device: Device) -> list[int]:
    """Those with which a long line may be split."""
    longest = _longest_line(device, True, 0)
    # Single precision must hold the product of a row's number and a column's.
    sizes = range(_MIN_LENGTH, longest + 1 if length <= 1 << 24 else 0)
    return [size for size in sizes if length % size == 0 and length // size in sizes]


def split_gains(node: Fourier, long: Sequence[int], users: dict[Node, list[Node]]) -> bool:
    """Whether a split absorbs more passes than it adds, given the transform's long axes."""
    transform, (x,) = node.transform, node.operands
    lengths = dict(zip(transform.axes, transform.lengths, strict=True))
    followers = list(users[node])
    for y in followers:
        followers += users[y] if isinstance(y, Broadcast | Reshaped) else ()
    steps = is_step(x) + any(map(is_step, followers))
    # A half spectrum takes a pass to be put in order, which only a step after it shares.
    if (
        transform.kind == Kind.REAL_TO_HALF
        and transform.axes[-1] in long
        and not any(map(is_step, followers))
    ):
        return False
    # cuFFT takes such a line in one pass, and in another to pad, crop or scale it.
    most = native.cpu_module().GPU_SINGLE_BLOCK_LENGTH
    if any(_is_strided(x, axis) or lengths[axis] > most for axis in long):
        return steps > 0
    is_bare = transform.scale == 1 and all(map(runs.is_strided_slice, node.before.values()))
    return steps > is_bare


def is_step(node: Node) -> bool:
    """Whether it is of a kind that a kernel may absorb."""
    is_typed = isinstance(node, Elementwise) and (fits(node, SINGLE) or fits(node, DOUBLE))
    return is_typed or isinstance(node, Selected)


def _step_cost(node: Node) -> float:
    if not isinstance(node, Elementwise) or (name := node.primitive.name) in _FREE_STEPS:
        return 0
    widest = max((node, *node.operands), key=lambda x: x.bytes)
    if widest.dtype.itemsize == 2:
        return 0  # XLA converts every operand and result.
    if widest.dtype.kind == "c":
        return _COMPLEX_STEP * widest.bytes
    cost = _LIBRARY_STEP if name in (*LIBRARY_FUNCTIONS, "logistic") else _REAL_STEP
    return cost * max(widest.bytes, 4 * node.size)


def _split_cost(node: Fourier) -> float:
    lengths = node.transform.lengths
    calls = _TRIP * _CALL_BYTES * (len(lengths) - 1)
    return calls and calls + _SPLIT / min(lengths) * node.bytes


def _needs_an_array(x: Node, line_axes: set[int]) -> bool:
    """`line_axes` are those of the transforms beside it."""
    if isinstance(x, Selected):
        free = min(line_axes) if len(line_axes) == 1 else x.ndim - 1
        return not all(
            runs.is_strided_slice(line) for i, line in enumerate(x.selections) if i != free
        )
    return isinstance(x, Stacked | Residual) or (
        type(x) is Opaque and x.eqn.primitive.name in _MADE_IN_PLACE
    )


def steps_left_to_xla(
    order: Sequence[Node], users: dict[Node, list[Node]], device: Device
) -> set[Node]:
    """Connected steps go together, since leaving any of them to XLA brings its trips back."""
    left: set[Node] = set()
    seen: set[Node] = set()
    for first in filter(is_step, order):
        if first in seen:
            continue
        seen.add(first)
        region = [first]
        for node in region:
            neighbours = [x for x in (*node.operands, *users[node]) if x not in seen and is_step(x)]
            seen.update(neighbours)
            region += dict.fromkeys(neighbours)
        operands = {x for node in region if isinstance(node, Elementwise) for x in node.operands}
        saved: set[Node] = {x for node in region for x in node.operands if isinstance(x, Fourier)}
        saved |= {node for node in region if any(isinstance(y, Fourier) for y in users[node])}
        beside = {x for node in region for x in (*node.operands, *users[node])}
        transforms = [x for x in beside if isinstance(x, Fourier)]
        gain = _TRIP * sum(x.bytes + _CALL_BYTES for x in saved)
        line_axes = {axis for x in transforms for axis in x.transform.axes}
        loss = _TRIP * sum(x.bytes for x in operands if _needs_an_array(x, line_axes))
        if not device.is_gpu:
            loss += sum(map(_step_cost, region)) + sum(map(_split_cost, transforms))
        if loss >= gain:
            left.update(region)
    return left
