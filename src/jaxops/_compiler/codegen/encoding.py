"""Encodes a chain of kernels as a program, in the format of common/fusion/program.h."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jaxops._compiler.codegen.accesses import Access, Index, width_of
from jaxops._compiler.codegen.elementwise import COMBINERS, DOUBLE
from jaxops._compiler.codegen.instructions import Output, bits_of, signatures
from jaxops._compiler.codegen.kernel import Kernel, LinePhase
from jaxops._compiler.ir.index_map import Addresses
from jaxops._compiler.ir.nodes import AxisTransform, LineReduce, Node, OverlapAdd
from jaxops._compiler.schedule.buffers import Layout, Scratch
from jaxops._compiler.schedule.chaining import Chain
from jaxops._core import native
from jaxops._fourier.fft import Kind

Detail = Access | Index
# Fewer adjacent lines than this fill no tile of a GPU, which settles a tie between loops.
_MIN_TILE_LINES = 8


class _BatchLoop(NamedTuple):
    """A loop over lines."""

    size: int
    axis: int | None  # The kernel's axis that it runs along; None if it spans several.
    strides: dict[Detail, int]  # In real numbers.


def sealed(words: Sequence[int]) -> np.ndarray:
    """Puts the version and the checksum in front of a program's words."""
    body = np.array(words, np.int64)
    checksum = (body * np.arange(1, 2 * len(body), 2)).sum()
    return np.concatenate([[native.cpu_module().PROGRAM_VERSION, checksum], body])


class Arguments(NamedTuple):
    """What a call takes and gives, which may be more than the arrays of its chain."""

    operands: int
    carries: int  # The number of further results, for overlap carries, after the chain's own.
    aliases: Mapping[int, int]  # From operands to the results that overwrite them.
    # Each operand that is a stack, with the operand that indexes it and its number of slices.
    stacks: Sequence[tuple[int, int, int]]


def program_of(
    chain: Chain, layouts: Mapping[Node, Layout], scratch: Scratch, arguments: Arguments
) -> np.ndarray:
    numbers = {x: i for i, x in enumerate(chain.operands)}
    numbers |= {x: i for i, x in enumerate(chain.results, arguments.operands)}
    first_scratch = arguments.operands + len(chain.results) + arguments.carries
    memories = list(range(arguments.operands, first_scratch))
    for operand, result in arguments.aliases.items():
        memories[result] = operand
    numbers |= {x: first_scratch + number for x, number in scratch.numbers.items()}
    words = [int(chain.kernels[0].group.domain.precision == DOUBLE), *memories]
    words += [len(arguments.stacks), *(word for stack in arguments.stacks for word in stack)]
    words += [chain.chunks // scratch.depth, len(scratch.sizes), *scratch.sizes, len(chain.kernels)]
    for kernel in chain.kernels:
        addresses: dict[Detail, Addresses] = {x: x.addresses() for _, x in kernel.details(Index)}
        for _, x in kernel.array_moves():
            addresses[x] = _addresses(x, scratch.layouts.get(x.node) or layouts[x.node])
        loops = _batch_loops(kernel, addresses, chain.chunk_axes, scratch)
        words += _words_of_section(
            kernel, loops, addresses, numbers, first_scratch + len(scratch.sizes)
        )
    return sealed(words)


def _words_of_section(
    kernel: Kernel,
    loops: Sequence[_BatchLoop],
    addresses: Mapping[Detail, Addresses],
    numbers: Mapping[Node, int],
    first_buffer: int,
) -> list[int]:
    axis, positions = kernel.group.domain.axis, {loop.axis: i for i, loop in enumerate(loops)}

    serial = kernel.serial_axis
    totals = kernel.group.domain.batch[serial or 0] // kernel.span

    def words_of(detail: Detail | int | None) -> list[int]:
        if not isinstance(detail, tuple):
            return [] if detail is None else [detail]
        if isinstance(detail, Access) and detail.buffer is not None:
            ((_, start, step),), width = detail.elements.lines[axis], width_of(detail.node)
            return [first_buffer + detail.buffer, (start or 0) * width, step * width]
        offset, strides, breaks = addresses[detail]
        words = [numbers[detail.node]] if isinstance(detail, Access) else []
        words += [offset, strides[axis], 0 if serial is None else strides[serial] * totals]
        words += [*(loop.strides[detail] for loop in loops), len(breaks)]
        return words + [word for at in breaks for word in (positions[at.axis], *at[1:])]

    words = [len(loops), *(loop.size for loop in loops), kernel.buffers, buffer_size(kernel)]
    words += [kernel.span, kernel.repeated.start, kernel.repeated.stop, len(kernel.phases)]
    for phase in kernel.phases:
        if isinstance(phase, LinePhase):
            words += _words_of_phase(*phase, axis, numbers)
            continue
        values: dict[Output, int] = {}
        words += [0, phase.points, len(phase.instructions)]
        for (name, inputs, detail), outputs in phase.instructions:
            words += [signatures()[name].opcode, *(values[x] for x in inputs), *words_of(detail)]
            values.update({x: len(values) + i for i, x in enumerate(outputs)})
    return words


def _words_of_phase(node: Node, buffer: int, axis: int, numbers: Mapping[Node, int]) -> list[int]:
    if isinstance(node, LineReduce):
        opcode = signatures()[COMBINERS[node.combiner]].opcode
        return [3, buffer, opcode, node.operands[0].shape[axis], width_of(node)]
    if isinstance(node, OverlapAdd):
        frames = node.operands[0].shape[node.frame_axis]
        return [2, buffer, numbers[node], frames, node.length, node.hop, node.lead]
    assert isinstance(node, AxisTransform)
    transform = node.transform
    factors = map(bits_of, (transform.scale, transform.interior_weight))
    return [1, buffer, int(transform.kind), *transform.lengths, int(transform.inverse), *factors]


def _addresses(access: Access, layout: Layout) -> Addresses:
    found = access.elements.addresses([n * width_of(access.node) for n in layout.strides])
    return found._replace(offset=found.offset + access.part)


def _batch_loops(
    kernel: Kernel,
    addresses: Mapping[Detail, Addresses],
    chunk_axes: Sequence[int],
    scratch: Scratch,
) -> list[_BatchLoop]:
    """Returns the loops over lines, outermost first. Those over chunks come before all others."""
    batch = kernel.group.domain.batch
    broken = {at.axis for found in addresses.values() for at in found.breaks}

    def loop_along(axis: int, size: int, factor: int = 1, is_outer: bool = False) -> _BatchLoop:
        strides = {}
        for x, found in addresses.items():
            is_scratch = isinstance(x, Access) and x.node in scratch.numbers
            strides[x] = 0 if is_outer and is_scratch else found.strides[axis] * factor
        return _BatchLoop(size, axis, strides)

    outer, inner = [], []
    for axis, size in enumerate(batch):
        depth = scratch.depth if chunk_axes and axis == chunk_axes[-1] else 1
        if axis in chunk_axes:
            outer.append(loop_along(axis, size // depth, depth, is_outer=True))
            size = depth
        elif axis == kernel.serial_axis:
            size //= kernel.span
        inner += [loop_along(axis, size)] * (size > 1)

    def neighbours(loop: _BatchLoop) -> tuple[int, bool]:
        accesses = (x for x in addresses if isinstance(x, Access))
        count = sum(abs(loop.strides[x]) == width_of(x.node) for x in accesses)
        return count, kernel.is_gpu and loop.size >= _MIN_TILE_LINES

    # Vector lanes hold the lines of the last loop, which load fastest if they lie side by side.
    # An overlap-add needs each signal's frames in turn.
    if kernel.overlaps:
        inner.sort(key=lambda loop: loop.axis == kernel.overlaps[0].frame_axis)
    elif inner:
        inner.append(inner.pop(inner.index(max(reversed(inner), key=neighbours))))
    loops: list[_BatchLoop] = []
    for loop in (loop for loop in outer + inner if loop.size > 1):
        may_merge = loops and broken.isdisjoint((loop.axis, loops[-1].axis))
        if may_merge and all(
            loops[-1].strides[x] == n * loop.size for x, n in loop.strides.items()
        ):
            loop = _BatchLoop(loops.pop().size * loop.size, None, loop.strides)
        loops.append(loop)
    return loops


def buffer_size(kernel: Kernel) -> int:
    """Returns the most real numbers that a buffer must hold, or that a loop runs over."""
    axis = kernel.group.domain.axis
    held = (access.node for _, access in kernel.details(Access) if access.buffer is not None)
    sizes = [x.shape[axis] * width_of(x) for x in held]
    sizes += (phase.points for phase in kernel.phases if not isinstance(phase, LinePhase))
    for node in kernel.transforms:
        (length,), kind = node.transform.lengths, node.transform.kind
        sizes.append(2 * (length if kind == Kind.COMPLEX else length // 2 + 1))
    return max(sizes)
