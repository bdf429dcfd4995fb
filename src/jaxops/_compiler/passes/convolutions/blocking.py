"""Runs a linear convolution of a long line with a short filter in blocks, as `fftconvolve` does.

That is one pass over memory, where the transforms of the whole line would take several.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jax import lax

from jaxops._compiler.ir import index_map, runs
from jaxops._compiler.ir.building import (
    REPEATING,
    applied,
    cast,
    conjugated,
    reshaped,
    selected_along,
    uniform,
)
from jaxops._compiler.ir.graph import Graph
from jaxops._compiler.ir.index_map import Movement, changed_at
from jaxops._compiler.ir.nodes import Fourier, Node, Opaque, Reduce, is_primitive, movement_of
from jaxops._compiler.ir.rewriting import rebuild, with_operands
from jaxops._compiler.ir.transforms import inputs_of
from jaxops._compiler.passes.convolutions.supports import (
    Spectrum,
    convolutions_of,
    outputs_of,
)
from jaxops._signal.convolve import Convolution, convolve
from jaxops._signal.fftconvolve import MAX_BLOCKED_REAL_TAPS

# A line up to this length stays on the chip, where it also fuses with its neighbours.
_MAX_UNBLOCKED_LENGTH = 16384
_MAX_RANK = 8


class _Factor(NamedTuple):
    """One side of a product: the spectrum of `start`, perhaps repeated and conjugated."""

    start: Fourier
    shape: index_map.Shape  # The product's shape, with 1 where the factor is repeated.
    is_conjugated: bool


class _Product(NamedTuple):
    node: Node
    factors: Sequence[_Factor]
    summed: tuple[int, ...]


def block_convolutions(graph: Graph) -> Graph:
    products: dict[Node, _Product] = {}
    spectra: dict[Node, Spectrum] = {}
    for found in () if graph.target.no_fusion else convolutions_of(graph):
        own = {end: x for end in found.ends if (x := _product_before(end, found.spectra))}
        if len(own) == len(found.ends):
            products |= own.items()
            spectra |= found.spectra
    made: dict[Node, Node] = {}

    def visit(old: Node, operands: Sequence[Node]) -> Node:
        made[old] = with_operands(old, operands)
        if isinstance(old, Fourier) and old in products:
            made[old] = _in_blocks(old, products[old], spectra, made)
        return made[old]

    return rebuild(graph, visit) if products else graph


def _product_before(end: Fourier, spectra: dict[Node, Spectrum]) -> _Product | None:
    """Returns the product that `end` transforms back, if blocks would compute that faster."""
    (x,), summed = end.operands, tuple[int, ...]()
    grid, supports = spectra[x].grid, spectra[x].supports or ()
    if len(grid.axes) > 1 or (length := grid.lengths[0]) <= _MAX_UNBLOCKED_LENGTH:
        return None
    period, outputs = outputs_of(end, grid.axes[0], length, supports[0])
    x = x.operands[0] if movement_of(x) == Movement.RESHAPE else x
    if isinstance(x, Reduce):
        (x,), summed = x.operands, x.axes
    if period > length or not is_primitive(x, "mul") or x.ndim > _MAX_RANK:
        return None
    factors = [found for y in x.operands if y in spectra and (found := _factor_of(y))]
    sizes = [len(inputs_of(y.start, y.start.transform.axes[0], length)) for y in factors]
    is_short = min(len(outputs), *sizes or [0]) <= MAX_BLOCKED_REAL_TAPS // (2 - grid.is_half)
    is_whole = len(factors) == 2 and np.broadcast_shapes(*(y.shape for y in factors)) == x.shape
    return _Product(x, factors, summed) if is_short and is_whole else None


def _factor_of(x: Node) -> _Factor | None:
    index, is_conjugated = index_map.selection(x.shape, index_map.all_of(x.shape)), False
    while is_primitive(x, "conj") or movement_of(x) in REPEATING:
        is_conjugated ^= is_primitive(x, "conj")
        index, x = index.after(x.index) if movement_of(x) else index, x.operands[0]
    shape = tuple(1 if axis is None else x.shape[axis] for axis in index.sources)
    return _Factor(x, shape, is_conjugated) if isinstance(x, Fourier) else None


def _in_blocks(
    end: Fourier, product: _Product, spectra: dict[Node, Spectrum], made: dict[Node, Node]
) -> Node:
    spectrum, (length,), (own_axis,) = (
        spectra[product.node],
        end.transform.lengths,
        end.transform.axes,
    )
    (axis,), (support,), is_real = (
        spectrum.grid.axes,
        spectrum.supports or (),
        spectrum.grid.is_half,
    )
    dtype = np.finfo(end.dtype).dtype if is_real else product.node.dtype
    signals, flips = [], []
    for start, shape, is_conjugated in product.factors:
        (along,) = start.transform.axes
        points = inputs_of(start, along, length)
        line = runs.composed(runs.wrapped(points, length), start.before[along])
        x = cast(selected_along(made[start.operands[0]], along, line), dtype)
        signals.append(
            reshaped(conjugated(x) if is_conjugated else x, changed_at(shape, axis, len(points)))
        )
        flips.append(is_conjugated ^ start.transform.inverse ^ (not end.transform.inverse))
    outputs = outputs_of(end, own_axis, length, support)[1]
    first = support.start if end.transform.inverse else 1 - support.stop
    convolution = Convolution(
        axis, outputs.start - first, len(outputs), 0, (flips[0], flips[1]), product.summed
    )
    y = reshaped(_call(convolution, signals, end), changed_at(end.shape, own_axis, len(outputs)))
    scale = length * math.prod(
        x.transform.scale for x in (end, *(x.start for x in product.factors))
    )
    if not math.isclose(scale, 1, rel_tol=1e-15):
        y = applied(lax.mul_p, y, uniform(y.shape, y.dtype, scale))
    y = y if y.dtype == end.dtype else applied(lax.real_p, y, dtype=end.dtype)
    return selected_along(
        y, own_axis, runs.composed(end.after[own_axis], runs.unwrapped(outputs, length))
    )


def _call(convolution: Convolution, signals: Sequence[Node], end: Fourier) -> Node:
    bind = functools.partial(convolve.primitive.bind, convolution=convolution, implementation=None)
    with jax.enable_x64(True):
        (eqn,) = jax.make_jaxpr(bind)(
            *(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in signals)
        ).eqns
    result, eqn = eqn.outvars[0].aval, eqn.replace(source_info=end.eqn.source_info, ctx=end.eqn.ctx)
    reason = "it is a linear convolution with a short filter, which runs in blocks"
    return Opaque(result.shape, result.dtype, tuple(signals), eqn=eqn, unfused=reason)
