"""Unrolls the body of a loop, so that an iteration's last kernel can join the next one's first.

A split step in two dimensions takes three kernels, and four such steps then take nine.

The graph here is a scan's whole body. Its inputs are the loop's constants, its carries and the
slices that it reads, and its results are the carries and the slices that it writes.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jaxops._compiler.ir.building import reshaped, selected_along
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.index_map import Movement
from jaxops._compiler.ir.nodes import Fourier, Node, Stack, movement_of
from jaxops._compiler.ir.rewriting import rebuild, with_operands
from jaxops._compiler.ir.runs import Run
from jaxops._compiler.schedule import costs, factoring
from jaxops._compiler.schedule.legality import is_step, writes_a_slice

# More iterations gain little, and take long to compile. A transform counts once for each axis.
_MAX_ITERATIONS, _MAX_TRANSFORMS = 8, 16
_MAX_SHARE_OF_SLICES = 1 / 8  # The most bytes in slices, for each byte that the loop carries.


def iterations_to_unroll(body: Graph, carries: range, length: int) -> int:
    """Returns how many iterations should run at a time. 1 leaves the loop as it is."""
    # Slices are copied to and from their stacks, so they must be small.
    slices = (*body.inputs[carries.stop :], *body.results[len(carries) :])
    carried_bytes = sum(x.bytes for x in body.results[: len(carries)])
    if not body.transforms or sum(x.bytes for x in slices) > _MAX_SHARE_OF_SLICES * carried_bytes:
        return 1
    # Kernels write a stack in place only if the body writes it once.
    if any(writes_a_slice(x) and x.operands[1].bytes >= costs.MIN_SLICE_BYTES for x in body.nodes):
        return 1
    transforms = sum(
        len(x.before) + len(factoring.axes_to_split(x.transform, x.operands[0], body.target))
        for x in body.transforms
    )
    counts = range(2, min(_MAX_TRANSFORMS // transforms, _MAX_ITERATIONS, length) + 1)
    if not counts or not (_kernels_meet(body, carries) or _ends_in_a_step(body, carries)):
        return 1
    return min(counts, key=lambda n: length // n + length % n)


class _Origin(NamedTuple):
    level: int  # The most transforms on any path to the node.
    # The transform whose kernel could compute the node, and the iteration that it belongs to.
    holder: tuple[Fourier, int] | None = None


def _kernels_meet(body: Graph, carries: range) -> bool:
    """Whether some transform could take its operand from a kernel of the previous iteration."""
    slow = costs.slow_steps(body)
    first = _origins(body, slow, {}, 0)
    pairs = zip(body.inputs[carries.start : carries.stop], body.results, strict=False)
    second = _origins(body, slow, {x: first[y] for x, y in pairs}, 1)
    for node in body.transforms:
        holder, iteration = second[node.operands[0]].holder or (node, 1)
        if iteration == 0 and (holder.ndim != node.ndim or holder.before.keys() & node.before):
            return True
    return False


def _ends_in_a_step(body: Graph, carries: range) -> bool:
    """Whether a carry's last step is in no kernel, and could go into the next iteration's first."""
    slow = costs.slow_steps(body)
    origins, largest = _origins(body, slow, {}, 0), max(x.size for x in body.transforms)
    pairs = zip(body.inputs[carries.start : carries.stop], body.results, strict=False)
    return any(
        x in body.upstream and y in body.downstream and 2 * y.size >= largest
        for x, y in pairs
        if is_step(y) and y not in slow and origins[y].holder is None
    )


def _origins(
    body: Graph, slow: set[Node], inputs: Mapping[Node, _Origin], iteration: int
) -> dict[Node, _Origin]:
    origins: dict[Node, _Origin] = {}
    for node in body.nodes:
        level = max((origins[x].level for x in node.operands), default=0)
        holders = [origins[x].holder for x in node.operands if origins[x].level == level]
        may_follow = (is_step(node) and node not in slow) or movement_of(node) == Movement.RESHAPE
        if isinstance(node, Fourier):
            origins[node] = _Origin(level + 1, (node, iteration))
        elif may_follow and all(holders):
            origins[node] = _Origin(level, holders[0])
        else:
            origins[node] = inputs.get(node, _Origin(level))
    return origins


def unrolled(body: Graph, carries: range, count: int, reverse: bool) -> Graph:
    """Returns the body repeated `count` times. It takes and gives that many slices at a time."""
    stacks = [dataclasses.replace(x, shape=(count, *x.shape)) for x in body.inputs[carries.stop :]]
    carry = body.inputs[carries.start : carries.stop]
    order = slice(None, None, -1 if reverse else 1)
    written = []
    for i in range(count)[order]:
        read = (reshaped(selected_along(x, 0, (Run(1, i),)), x.shape[1:]) for x in stacks)
        results = _applied(body, [*body.inputs[: carries.start], *carry, *read])
        carry = results[: len(carries)]
        written.append(results[len(carries) :])
    slices = (ys[order] for ys in zip(*written, strict=True))
    stacked = (Stack((count, *ys[0].shape), ys[0].dtype, ys, 0) for ys in slices)
    return Graph((*body.inputs[: carries.stop], *stacks), (*carry, *stacked), body.target)


def _applied(body: Graph, operands: Sequence[Node]) -> tuple[Node, ...]:
    given = dict(zip(body.inputs, operands, strict=True))
    return rebuild(body, lambda node, made: given.get(node) or with_operands(node, made)).results
