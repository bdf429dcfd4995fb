"""Puts a kernel into the words of its program. common/fusion/program.h has their format."""

from collections.abc import Mapping, Sequence

import numpy as np

from jaxops._core import native
from jaxops._fourier.fft import Kind
from jaxops._rewrite.fusion.elementwise import DOUBLE
from jaxops._rewrite.fusion.instructions import Real, bits_of, signatures
from jaxops._rewrite.fusion.kernel import Access, Kernel, Map, Transform, width_of
from jaxops._rewrite.fusion.memory import Layout
from jaxops._rewrite.fusion.nodes import AxisTransform, Node, OverlapAdded


def sealed(words: Sequence[int]) -> np.ndarray:
    """Puts the version and the checksum in front."""
    body = np.array(words, np.int64)
    checksum = (body * np.arange(1, 2 * len(body), 2)).sum()
    return np.concatenate([[native.cpu_module().PROGRAM_VERSION, checksum], body])


def program_of(
    kernel: Kernel, layouts: Mapping[Node, Layout], aliases: Mapping[int, int], carries: int
) -> np.ndarray:
    """`carries` more results follow the kernel's own."""
    lines = kernel.group.lines
    numbers = {x: i for i, x in enumerate((*kernel.operands, *kernel.results))}
    places = {a: _place(a, layouts[a.array], len(lines.batch)) for _, a in kernel.array_moves()}
    sizes, axes = _batch(kernel, places)

    def words_of(access: Access) -> list[int]:
        if isinstance(access.array, int):
            ((start, step),) = access.rows
            return [len(numbers) + carries + access.array, start, step]
        offset, strides = places[access]
        return [numbers[access.array], offset, strides[lines.axis], *(strides[i] for i in axes)]

    homes = list(range(len(kernel.operands), len(numbers) + carries))
    for operand, result in aliases.items():
        homes[result] = operand
    words = [int(lines.precision == DOUBLE), *homes, len(sizes), *sizes]
    words += [kernel.buffers, _buffer_size(kernel), len(kernel.phases)]
    for phase in kernel.phases:
        if isinstance(phase, Transform):
            words += _words_of_phase(*phase, numbers)
            continue
        values: dict[Real, int] = {}
        words += [0, phase.points, len(phase.instructions)]
        for (name, inputs, detail), outputs in phase.instructions:
            words += [signatures()[name].opcode, *(values[x] for x in inputs)]
            words += [detail] if name == "constant" else words_of(detail) if detail else []
            values.update({x: len(values) + i for i, x in enumerate(outputs)})
    return sealed(words)


def _words_of_phase(node: Node, buffer: int, numbers: Mapping[Node, int]) -> list[int]:
    if isinstance(node, OverlapAdded):
        framing = node.framing
        return [2, buffer, numbers[node], framing.frames, framing.length, framing.hop, framing.lead]
    assert isinstance(node, AxisTransform)
    transform = node.transform
    factors = map(bits_of, (transform.scale, transform.interior_weight))
    return [1, buffer, int(transform.kind), *transform.lengths, int(transform.inverse), *factors]


def _place(access: Access, layout: Layout, rank: int) -> tuple[int, list[int]]:
    """In real numbers, its offset and its stride along each axis of the kernel."""
    rows = np.array(access.rows, np.int64).reshape(-1, rank + 1)
    offset, *strides = (np.array(layout.strides, np.int64) @ rows * width_of(access.array)).tolist()
    return offset + access.part, strides


def _batch(
    kernel: Kernel, places: Mapping[Access, tuple[int, list[int]]]
) -> tuple[list[int], list[int]]:
    """The sizes of its loops, and for each the axis whose stride it has."""
    batch = kernel.group.lines.batch
    order = [axis for axis, size in enumerate(batch) if size > 1]

    def neighbours(axis: int) -> tuple[int, int]:
        return sum(strides[axis] == width_of(a.array) for a, (_, strides) in places.items()), axis

    # Lanes hold the lines of the last loop, which load fastest if they lie side by side.
    # An overlap takes them in their own order.
    if order and not kernel.overlaps:
        order.append(order.pop(order.index(max(order, key=neighbours))))
    sizes: list[int] = []
    axes: list[int] = []
    for axis in order:
        size = batch[axis]
        if axes and all(
            strides[axes[-1]] == strides[axis] * size for _, strides in places.values()
        ):
            size *= sizes.pop()
            axes.pop()
        sizes.append(size)
        axes.append(axis)
    return sizes, axes


def _buffer_size(kernel: Kernel) -> int:
    def size(phase: Map | Transform) -> int:
        if isinstance(phase, Map):
            return phase.points
        if not isinstance(phase.node, AxisTransform):
            return 0
        (length,), kind = phase.node.transform.lengths, phase.node.transform.kind
        return 2 * (length if kind == Kind.COMPLEX else length // 2 + 1)

    return max(kernel.longest_kept_line, *map(size, kernel.phases))
