"""Decides what is worth fusing. Costs are times for one byte, in those of a simple instruction.

On the CPU a kernel interprets its instructions, so a step of real arithmetic takes longer there
than in XLA's compiled loops. That is repaid by the trips through memory that it saves, and by
complex arithmetic, which XLA hardly vectorises. On a GPU both are compiled, and only trips count.
"""

from collections.abc import Sequence

import numpy as np
from jax.extend.core import JaxprEqn

from jaxops._core import native
from jaxops._fourier.fft import Kind
from jaxops._rewrite.fusion import runs
from jaxops._rewrite.fusion.device import Device
from jaxops._rewrite.fusion.elementwise import DOUBLE, LIBRARY_FUNCTIONS, SINGLE, fits
from jaxops._rewrite.fusion.nodes import Elementwise, Fourier, Node, Opaque, Selected, Stacked

_TRIP = 6.0  # Writing an array and reading it again.
_CALL_BYTES = 4096  # A call costs as much as a trip of this many bytes.
_REAL_STEP, _LIBRARY_STEP, _COMPLEX_STEP = 0.7, 6.0, -2.0  # Beyond what XLA takes.
# Splitting a transform by axis costs this much for each line, which the shortest bear most of.
_SPLIT = 96.0
_FREE_STEPS = ("real", "imag", "complex")

_MIN_LENGTH = 8  # A shorter line does not repay the calls of its instructions.
# Longer lines leave the cache or the chip, and a plain transform splits them.
_MAX_CPU_STRIDED_LENGTH, _MAX_CPU_LENGTH = 8192, 1 << 28
_MAX_GPU_STRIDED_LENGTH, _MAX_GPU_LINE_BYTES = 4096, 64 << 10
# XLA makes these within the loop of their user, but a kernel needs them in memory.
_MADE_IN_PLACE = {"iota", "transpose", "gather", "concatenate", "pad", "dynamic_slice", "select_n"}
_MADE_IN_PLACE |= {"eq", "ne", "lt", "le", "gt", "ge", "add", "sub", "mul"}


def why_unfused(eqn: JaxprEqn, device: Device) -> str:
    """For a call of the FFT's primitive. It is empty if the transform may fuse."""
    transform, shape = eqn.params["transform"], eqn.invars[0].aval.shape
    if eqn.params["implementation"] is not None:
        return "it names its implementation"
    if transform.keeps_subnormals:
        return "it must keep subnormal numbers"
    if len(shape) > native.cpu_module().MAX_BATCH_RANK + 1:
        return "it has too many axes"
    for axis, length in zip(transform.axes, transform.lengths, strict=True):
        if pow(2 * 3 * 5 * 7 * 11 * 13, length.bit_length(), length):
            return f"length {length} has a prime factor above 13"
        if length < _MIN_LENGTH:
            return f"length {length} is too short to gain"
        is_strided = any(size > 1 for size in shape[axis + 1 :])
        in_pairs = transform.kind != Kind.COMPLEX and axis == transform.axes[-1] and length % 2 == 0
        point_bytes = np.finfo(eqn.invars[0].aval.dtype).dtype.itemsize * (1 if in_pairs else 2)
        if device.is_gpu:
            longest = _MAX_GPU_STRIDED_LENGTH if is_strided else _MAX_GPU_LINE_BYTES // point_bytes
        else:
            longest = _MAX_CPU_STRIDED_LENGTH if is_strided else _MAX_CPU_LENGTH
        if length > longest:
            return f"lines of {length} points would not stay on the chip"
    return ""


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


def _needs_an_array(x: Node) -> bool:
    if isinstance(x, Selected):
        return not all(map(runs.is_strided_slice, x.selections[:-1]))
    return isinstance(x, Stacked) or (type(x) is Opaque and x.eqn.primitive.name in _MADE_IN_PLACE)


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
        loss = _TRIP * sum(x.bytes for x in operands if _needs_an_array(x))
        if not device.is_gpu:
            loss += sum(map(_step_cost, region)) + sum(map(_split_cost, transforms))
        if loss >= gain:
            left.update(region)
    return left
