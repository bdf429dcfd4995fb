"""Encodes a kernel as the words of its program, in the format of common/fusion/program.h."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxops._compiler.codegen.elementwise import DOUBLE
from jaxops._compiler.codegen.instructions import Output, bits_of, signatures
from jaxops._compiler.codegen.kernel import Access, Index, Kernel, LinePhase, width_of
from jaxops._compiler.ir.nodes import AxisTransform, Node, OverlapAdd
from jaxops._compiler.schedule.buffers import Layout
from jaxops._core import native
from jaxops._fourier.fft import Kind

Addresses = tuple[int, list[int]]  # An offset and a stride for each axis, in real numbers.


def sealed(words: Sequence[int]) -> np.ndarray:
    """Puts the version and the checksum in front of a program's words."""
    body = np.array(words, np.int64)
    checksum = (body * np.arange(1, 2 * len(body), 2)).sum()
    return np.concatenate([[native.cpu_module().PROGRAM_VERSION, checksum], body])


def program_of(
    kernel: Kernel, layouts: Mapping[Node, Layout], aliases: Mapping[int, int], carries: int
) -> np.ndarray:
    """`carries` is the number of further results, for overlap carries, after the kernel's own."""
    domain = kernel.group.domain
    numbers = {x: i for i, x in enumerate((*kernel.operands, *kernel.results))}
    addresses: dict[Any, Addresses] = {x: x.addresses() for _, x in kernel.details(Index)}
    addresses |= {x: _addresses(x, layouts[x.node]) for _, x in kernel.array_moves()}
    sizes, axes = _batch(kernel, addresses)

    def words_of(detail: Access | Index | int | None) -> list[int]:
        if not isinstance(detail, tuple):
            return [] if detail is None else [detail]
        if isinstance(detail, Access) and detail.buffer is not None:
            ((_, start, step),), width = detail.elements.lines[domain.axis], width_of(detail.node)
            return [len(numbers) + carries + detail.buffer, (start or 0) * width, step * width]
        offset, strides = addresses[detail]
        array = [numbers[detail.node]] if isinstance(detail, Access) else []
        return [*array, offset, strides[domain.axis], *(strides[i] for i in axes)]

    memories = list(range(len(kernel.operands), len(numbers) + carries))
    for operand, result in aliases.items():
        memories[result] = operand
    words = [int(domain.precision == DOUBLE), *memories, len(sizes), *sizes]
    words += [kernel.buffers, _buffer_size(kernel), len(kernel.phases)]
    for phase in kernel.phases:
        if isinstance(phase, LinePhase):
            words += _words_of_phase(*phase, numbers)
            continue
        values: dict[Output, int] = {}
        words += [0, phase.points, len(phase.instructions)]
        for (name, inputs, detail), outputs in phase.instructions:
            words += [signatures()[name].opcode, *(values[x] for x in inputs), *words_of(detail)]
            values.update({x: len(values) + i for i, x in enumerate(outputs)})
    return sealed(words)


def _words_of_phase(node: Node, buffer: int, numbers: Mapping[Node, int]) -> list[int]:
    if isinstance(node, OverlapAdd):
        framing = node.framing
        return [2, buffer, numbers[node], framing.frames, framing.length, framing.hop, framing.lead]
    assert isinstance(node, AxisTransform)
    transform = node.transform
    factors = map(bits_of, (transform.scale, transform.interior_weight))
    return [1, buffer, int(transform.kind), *transform.lengths, int(transform.inverse), *factors]


def _addresses(access: Access, layout: Layout) -> Addresses:
    offset, strides = access.elements.addresses([n * width_of(access.node) for n in layout.strides])
    return offset + access.part, strides


def _batch(kernel: Kernel, addresses: Mapping[Any, Addresses]) -> tuple[list[int], list[int]]:
    """Returns the sizes of the loops over lines, and for each the axis whose stride it has."""
    batch = kernel.group.domain.batch
    order = [axis for axis, size in enumerate(batch) if size > 1]

    def neighbours(axis: int) -> tuple[int, int]:
        accesses = (x for x in addresses if isinstance(x, Access))
        return sum(addresses[x][1][axis] == width_of(x.node) for x in accesses), axis

    # Vector lanes hold the lines of the last loop, which load fastest if they lie side by side.
    # An overlap-add needs the lines in their own order.
    if order and not kernel.overlaps:
        order.append(order.pop(order.index(max(order, key=neighbours))))
    sizes: list[int] = []
    axes: list[int] = []
    for axis in order:
        size = batch[axis]
        if axes and all(
            strides[axes[-1]] == strides[axis] * size for _, strides in addresses.values()
        ):
            size *= sizes.pop()
            axes.pop()
        sizes.append(size)
        axes.append(axis)
    return sizes, axes


def _buffer_size(kernel: Kernel) -> int:
    """Returns the most real numbers that a buffer must hold, or that a loop runs over."""
    axis = kernel.group.domain.axis
    held = (access.node for _, access in kernel.details(Access) if access.buffer is not None)
    sizes = [x.shape[axis] * width_of(x) for x in held]
    sizes += (phase.points for phase in kernel.phases if not isinstance(phase, LinePhase))
    for node in kernel.transforms:
        (length,), kind = node.transform.lengths, node.transform.kind
        sizes.append(2 * (length if kind == Kind.COMPLEX else length // 2 + 1))
    return max(sizes)
