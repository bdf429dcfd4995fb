"""Finds the rule in sources.py that fits an equation."""

import functools
import itertools
import math
from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn

from jaxops._compiler.bands import (
    alignment,
    elementwise,
    entries,
    factors,
    inverses,
    packing,
    picking,
    sources,
)
from jaxops._compiler.bands.contractions import Contraction
from jaxops._compiler.bands.layouts import MAX_UNROLLED
from jaxops._compiler.bands.matrix import Matrix, Term
from jaxops._compiler.bands.product_sources import Kronecker, Product
from jaxops._compiler.bands.sources import Source
from jaxops._compiler.bands.views import viewed
from jaxops._movement.diagonal_band import Band

if TYPE_CHECKING:
    from jaxops._compiler.bands.analysis import Analysis


def source_of(analysis: "Analysis", eqn: JaxprEqn | None, m: Matrix) -> Source | None:
    if eqn is None:
        return _constant(analysis, m)
    if inner := viewed(eqn, m):
        return sources.View(analysis, eqn, m, inner)
    name = eqn.primitive.name
    if name in elementwise.NAMES:
        return sources.Elementwise(analysis, eqn, m)
    if name in ("iota", "reduce_sum"):
        return (sources.Iota if name == "iota" else sources.BatchSum)(analysis, eqn, m)
    if name in ("dot_general", "triangular_solve") and (
        derivative := factors.derivative_of(analysis, eqn, m)
    ):
        return derivative
    if name in ("triangular_solve", "custom_linear_solve"):
        return inverses.solution_of(analysis, eqn, m)
    if product := Contraction.of(eqn):
        sides = [[product.result[axis] in product.free(i) for i in (0, 1)] for axis in m.axes]
        is_crossed = sides in ([[True, False], [False, True]], [[False, True], [True, False]])
        return Product(analysis, eqn, m, product) if is_crossed else None
    if name == "gather":
        return picking.picked_by(analysis, eqn, m) or _block(analysis, eqn, m)
    if name in ("scatter", "scatter-add", "scatter-mul"):
        whole_rows = picking.picked_by(analysis, eqn, m)
        return whole_rows or _block(analysis, eqn, m) or _scattered(analysis, eqn, m)
    if name == "reshape":
        return _reshaped(analysis, eqn, m)
    if name == "rev":
        return picking.reversed_by(analysis, eqn, m)
    if name in ("slice", "pad", "concatenate"):
        return _placed(analysis, eqn, m)
    is_last = sorted(m.axes) == [m.atom.aval.ndim - 2, m.atom.aval.ndim - 1]
    if is_last and name == "cholesky":
        return factors.Factor(analysis, eqn, m)
    return _own(analysis, eqn, m) if is_last else None


def _constant(analysis: "Analysis", m: Matrix) -> Source | None:
    constant = analysis.constants(m.atom)
    if not constant or constant.depth > 1 or (value := constant.exact()) is None:
        return None
    value = np.moveaxis(np.broadcast_to(value, m.atom.aval.shape), m.axes, (-2, -1))
    # A look at one row tells most dense matrices.
    is_sparse = 2 * np.count_nonzero(value[(*[0] * len(m.batch), m.rows // 2)]) < m.columns
    return sources.Constant(analysis, None, m, value) if is_sparse else None


def _scattered(analysis: "Analysis", eqn: JaxprEqn, m: Matrix) -> Source | None:
    found = entries.entries_of(eqn, analysis.constants, m.axes)
    if not found or not entries.is_plain_scatter(eqn, found, analysis.constants):
        return None
    return sources.Scattered(analysis, eqn, m, found, m.at(eqn.invars[0]))


def _block(analysis: "Analysis", eqn: JaxprEqn, m: Matrix) -> Source | None:
    """Finds a scatter that adds or sets one block, or the gather that is its transpose."""
    (whole, indices), indexing = eqn.invars[:2], entries.Indexing.of(eqn)
    if not indexing or indexing.index_axes or not indexing.takes_whole(whole, m.axes):
        return None
    starts = analysis.constants.exact(indices)
    if starts is None or indexing.values.aval.ndim != whole.aval.ndim:
        return None
    corner = dict(zip(indexing.indexed, np.broadcast_to(starts, indices.aval.shape), strict=True))
    outer, block = Matrix.of(whole, *m.axes), Matrix.of(indexing.values, *m.axes)
    i, j = (int(corner.get(axis, 0)) for axis in m.axes)
    if not (0 <= i <= outer.rows - block.rows and 0 <= j <= outer.columns - block.columns):
        return None
    if eqn.primitive is lax.gather_p:
        return sources.Placed(analysis, eqn, m, [(outer, -i, -j)])
    parts, sets = [(outer, 0, 0), (block, i, j)], eqn.params["update_jaxpr"] is None
    if eqn.primitive is lax.scatter_add_p:
        return sources.Placed(analysis, eqn, m, parts)
    return sources.Overwritten(analysis, eqn, m, parts) if sets else None


def _reshaped(analysis: "Analysis", eqn: JaxprEqn, m: Matrix) -> Source | None:
    """Finds the reshapes that end `diagflat` and `kron`."""
    (x,), (first, second) = eqn.invars, sorted(m.axes)
    inner, shape = analysis.graph.producer(x), m.atom.aval.shape
    if inner is None or eqn.params["dimensions"] is not None or second != first + 1:
        return None
    is_flat = x.aval.shape == (*shape[:first], m.rows * m.columns, *shape[second + 1 :])
    if is_flat and inner.primitive.name in ("scatter", "scatter-add"):
        found = entries.entries_of(inner, analysis.constants, [first], shape[second])
        if found and entries.is_plain_scatter(inner, found, analysis.constants):
            found = found if m.row == first else found.transposed()
            is_new = analysis.masks.uniform(inner.invars[0]) == 0
            return sources.Scattered(analysis, inner, m, found, None) if is_new else None
    if inner.primitive is not lax.mul_p or (x.aval.ndim, len(shape)) != (first + 4, first + 2):
        return None
    blocks, size, others, width = x.aval.shape[first:]
    if (blocks * size, width) != (shape[first], size) or x.aval.shape[:first] != shape[:first]:
        return None
    factors = {
        y.aval.shape[first:]: y for y in inner.invars if y.aval.shape[:first] == shape[:first]
    }
    outer, within = factors.get((blocks, 1, others, 1)), factors.get((1, size, 1, size))
    if outer is None or within is None or min(blocks, size, others) < 2:
        return None
    pair = Matrix.of(outer, first, first + 2), Matrix.of(within, first + 1, first + 3)
    return Kronecker(analysis, eqn, m, *(y if m.row == first else y.transposed() for y in pair))


def _placed(analysis: "Analysis", eqn: JaxprEqn, m: Matrix) -> Source | None:
    name, params, rank = eqn.primitive.name, eqn.params, m.atom.aval.ndim
    if name == "slice":
        operands, corners = eqn.invars, [[-start for start in params["start_indices"]]]
        is_simple = set(params["strides"] or [1]) == {1}
    elif name == "pad":
        operands, corners = eqn.invars[:1], [[low for low, _, _ in params["padding_config"]]]
        is_simple = not any(gap for _, _, gap in params["padding_config"])
        is_simple &= analysis.masks.uniform(eqn.invars[1]) == 0
    else:
        operands, axis, is_simple = eqn.invars, params["dimension"], len(eqn.invars) <= MAX_UNROLLED
        starts = itertools.accumulate((x.aval.shape[axis] for x in operands), initial=0)
        corners = [[start * (i == axis) for i in range(rank)] for start in starts]
    parts = [
        (Matrix.of(x, *m.axes), int(corner[m.row]), int(corner[m.column]))
        for x, corner in zip(operands, corners, strict=False)
    ]
    keeps_batch = all(x.batch == m.batch for x, _, _ in parts)
    keeps_batch &= not any(corner[i] for corner in corners[: len(parts)] for i in m.batch_axes)
    is_summable = jnp.issubdtype(m.atom.aval.dtype, np.number) or m.atom.aval.dtype == bool
    return (
        sources.Placed(analysis, eqn, m, parts)
        if is_simple and keeps_batch and is_summable
        else None
    )


def _own(analysis: "Analysis", eqn: JaxprEqn, m: Matrix) -> Source | None:
    """Returns the rule of one of jaxops' operations on the last two axes."""
    name, params, far = eqn.primitive.name.removeprefix("jaxops_"), eqn.params, m.rows + m.columns
    if eqn.primitive is packing.unpack_p:
        return sources.Unpacked(analysis, eqn, m, params["layout"], Term(lambda x: x, eqn.invars))
    if not eqn.primitive.name.startswith("jaxops_") or params.get("implementation"):
        return None
    if name in ("band_part", "triangle"):
        if name == "triangle":
            k = min(max(params["diagonal"], -far), far)
            lowest, highest = (-far, k) if params["is_lower"] else (k, far)
        else:
            below, highest = (
                far if n < 0 else min(n, far) for n in (params["lower"], params["upper"])
            )
            lowest = -below
        bounds = (lowest, highest) if m.row < m.column else (-highest, -lowest)
        return sources.Masked(analysis, eqn, m, *bounds)
    is_diagonal = name == "tensor_diag" and params["rank"] == 1
    if not (is_diagonal or name in ("matrix_diag", "matrix_set_diag")) or any(
        params.get("padding", b"")
    ):
        return None
    band = Band(0, 0, False, False) if is_diagonal else params["band"]
    if band != band.within(*m.atom.aval.shape[-2:]) or not math.prod(eqn.invars[-1].aval.shape):
        return None
    layout = alignment.layout_of(band, *m.atom.aval.shape[-2:])
    given = Term(functools.partial(alignment.from_aligned, band, layout), eqn.invars[-1:])
    return sources.Unpacked(analysis, eqn, m, layout, given, *eqn.invars[:-1])
