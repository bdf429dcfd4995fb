"""Gives a linear convolution the fastest length at which it still does not wrap around."""

import dataclasses
import math
from collections.abc import Sequence

import jax
from jax.extend.core import Var

from jaxops._compiler.ir import runs
from jaxops._compiler.ir.building import selected
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.index_map import Axis, IndexMap, Shape
from jaxops._compiler.ir.nodes import Fourier, Node, Opaque, Reindex
from jaxops._compiler.ir.rewriting import rebuild, with_operands
from jaxops._compiler.ir.runs import Run, Runs
from jaxops._compiler.ir.transforms import inputs_of
from jaxops._compiler.passes.convolutions.supports import (
    Convolutions,
    Grid,
    Spectrum,
    convolutions_of,
    outputs_of,
)
from jaxops._compiler.schedule import factoring

# A length changes only for one that takes at most this share of its time.
_MAX_SHARE_OF_TIME = 0.85


def resize_convolutions(graph: Graph) -> Graph:
    spectra: dict[Node, Spectrum] = {}
    lengths: dict[Node, Shape] = {}  # The new lengths of each spectrum and each transform back.
    for found in () if graph.target.no_fusion else convolutions_of(graph):
        grid = next(iter(found.spectra.values())).grid
        new = tuple(_best_length(found, grid, i) for i in range(len(grid.axes)))
        if new != grid.lengths:
            spectra |= found.spectra
            lengths |= dict.fromkeys([*found.spectra, *found.ends], new)

    def visit(old: Node, operands: Sequence[Node]) -> Node:
        if old not in lengths:
            return with_operands(old, operands)
        if not isinstance(old, Fourier):
            return _resized_step(old, operands, spectra, lengths[old])
        if old in spectra:
            return _resized_start(old, operands[0], spectra[old].grid, lengths[old])
        return _resized_end(old, operands[0], spectra[old.operands[0]], lengths[old])

    return rebuild(graph, visit) if lengths else graph


def _best_length(found: Convolutions, grid: Grid, position: int) -> int:
    length, is_real = grid.lengths[position], grid.is_half and position == len(grid.axes) - 1
    needs = [3]  # An axis of size 1 would count as one that only repeats.
    for node, spectrum in found.spectra.items():
        if isinstance(node, Fourier):
            needs.append(len(inputs_of(node, spectrum.grid.axes[position], length)))
    for end in found.ends:
        spectrum = found.spectra[end.operands[0]]
        support = (spectrum.supports or ())[position]
        needs.append(outputs_of(end, spectrum.grid.axes[position], length, support)[0])
    if max(needs) > length:
        return length
    best = factoring.fast_length(max(needs), is_real)
    gains = factoring.time_of(best, is_real) <= _MAX_SHARE_OF_TIME * factoring.time_of(
        length, is_real
    )
    return best if gains else length


def _bins(grid: Grid, lengths: Shape) -> dict[int, int]:
    last = lengths[-1] // 2 + 1 if grid.is_half else lengths[-1]
    return dict(zip(grid.axes, (*lengths[:-1], last), strict=True))


def _with_sizes(shape: Shape, sizes: dict[int, int]) -> Shape:
    return tuple(sizes.get(axis, size) for axis, size in enumerate(shape))


def _with_lengths(
    node: Fourier, x: Node, lengths: dict[int, int], before: dict[int, Runs], after: dict[int, Runs]
) -> Fourier:
    shape = _with_sizes(node.shape, {axis: runs.size_of(line) for axis, line in after.items()})
    axes = node.transform.axes
    transform = dataclasses.replace(
        node.transform,
        lengths=tuple(lengths[axis] for axis in axes),
        out_extents=tuple(shape[axis] for axis in axes),
    )
    folded = (*node.folded, f"the faster length {' x '.join(map(str, transform.lengths))}")
    return Fourier(shape, node.dtype, (x,), transform, before, after, folded, eqn=node.eqn)


def _resized_start(node: Fourier, x: Node, grid: Grid, lengths: Shape) -> Fourier:
    before = dict(node.before)
    for axis, old, new in zip(grid.axes, grid.lengths, lengths, strict=True):
        points = inputs_of(node, axis, old)
        line = runs.composed(runs.wrapped(points, old), before[axis])
        before[axis] = runs.composed(runs.unwrapped(points, new), line)
    after = {axis: runs.whole(size) for axis, size in _bins(grid, lengths).items()}
    return _with_lengths(node, x, dict(zip(grid.axes, lengths, strict=True)), before, after)


def _resized_end(node: Fourier, x: Node, spectrum: Spectrum, lengths: Shape) -> Fourier:
    grid, after = spectrum.grid, dict(node.after)
    for axis, old, new, support in zip(
        grid.axes, grid.lengths, lengths, spectrum.supports or (), strict=True
    ):
        if new != old:
            points = outputs_of(node, axis, old, support)[1]
            line = runs.composed(after[axis], runs.unwrapped(points, old))
            after[axis] = runs.composed(line, runs.wrapped(points, new))
    before = {axis: runs.whole(x.shape[axis]) for axis in grid.axes}
    resized = _with_lengths(node, x, dict(zip(grid.axes, lengths, strict=True)), before, after)
    scale = node.transform.scale * math.prod(grid.lengths) / math.prod(lengths)
    return dataclasses.replace(
        resized, transform=dataclasses.replace(resized.transform, scale=scale)
    )


def _resized_step(
    node: Node, operands: Sequence[Node], spectra: dict[Node, Spectrum], lengths: Shape
) -> Node:
    bins = _bins(spectra[node].grid, lengths)
    shape = _with_sizes(node.shape, bins)
    # An operand that is no spectrum is a factor, which is the same along those axes.
    repeated = tuple((Run(n, 0, int(axis not in bins)),) for axis, n in enumerate(shape))
    pairs = zip(node.operands, operands, strict=True)
    made = tuple(new if old in spectra else selected(new, repeated) for old, new in pairs)
    node = dataclasses.replace(node, shape=shape, operands=made)
    if isinstance(node, Reindex):
        walks = enumerate(node.index.axes)
        axes = tuple(Axis(x.source, runs.whole(bins[j])) if j in bins else x for j, x in walks)
        return dataclasses.replace(node, index=IndexMap(made[0].shape, axes, node.index.offsets))
    if isinstance(node, Opaque):
        invars: list = [Var(jax.core.ShapedArray(x.shape, x.dtype)) for x in made]
        return dataclasses.replace(node, eqn=node.eqn.replace(invars=invars))
    return node
