"""Reads the linear systems of a jaxpr, and packs their matrices as the banded kernels take them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn

from jaxops._banded.band import Band
from jaxops._compiler import debugging
from jaxops._compiler.bands import costs
from jaxops._compiler.bands.contractions import Contraction
from jaxops._compiler.bands.layouts import Diagonals, cleaned
from jaxops._compiler.bands.matrix import Matrix, Support, Term, is_large
from jaxops._compiler.bands.picking import Picked
from jaxops._compiler.bands.views import permutation_of
from jaxops._compiler.frontend.bodies import bodies_of
from jaxops._core import versions

if TYPE_CHECKING:
    from jaxops._compiler.bands.analysis import Analysis

DTYPES = ("float32", "float64", "complex64", "complex128")


def last_axes(x: Any) -> Matrix:
    return Matrix.of(x, x.aval.ndim - 2, x.aval.ndim - 1)


def band_of(analysis: "Analysis", m: Matrix, read: Support | bool = True) -> Band:
    """Returns the narrowest band around the main diagonal that has the non-zeros among `read`."""
    offsets = m.diagonals(analysis.support(m) & read).offsets
    return Band(max(-offsets[0], 0), max(offsets[-1], 0))


def is_system(m: Matrix) -> bool:
    return m.rows == m.columns > 1 and m.atom.aval.dtype.name in DTYPES


def why_no_kernels(
    analysis: "Analysis", operation: str, m: Matrix, band: Band, columns: int = 0
) -> str:
    """Returns why the banded kernels would not gain on that matrix, or nothing if they would."""
    if not is_large(m):
        return costs.TOO_SMALL
    if costs.is_too_wide_to_solve(m.rows, band):
        return costs.TOO_WIDE
    is_timed = analysis.target.is_gpu and debugging.is_enabled("leave_slow_sweeps")
    return costs.TOO_SLOW * (
        is_timed and costs.dense_is_faster_on_a_gpu(operation, m, band, columns)
    )


def by_columns(band: Band, size: int) -> Diagonals:
    """Returns the layout in which the transpose of a matrix has the kernels' packing."""
    return Diagonals(tuple(range(-band.upper, band.lower + 1)), size, size)


def for_kernels(analysis: "Analysis", m: Matrix, band: Band) -> Term:
    layout = by_columns(band, m.rows)
    return Term(lambda x: cleaned(x, layout), [analysis.nonzeros(m.transposed(), layout)])


def folded(b: jax.Array) -> jax.Array:
    """Takes the rows from both ends in turn. That order makes a band of a periodic stencil."""
    size = b.shape[-2]
    halves = (lax.slice_in_dim(x, 0, (size + 1) // 2, axis=-2) for x in (b, jnp.flip(b, -2)))
    pairs = jnp.stack(list(halves), -2)
    return lax.slice_in_dim(lax.collapse(pairs, b.ndim - 2, b.ndim), 0, size, axis=-2)


def unfolded(x: jax.Array) -> jax.Array:
    first, second = (lax.slice_in_dim(x, start, None, 2, axis=-2) for start in (0, 1))
    return jnp.concatenate([first, jnp.flip(second, -2)], -2)


def for_folding(analysis: "Analysis", m: Matrix, band: Band) -> tuple[Term, Band] | None:
    """Packs the matrix with its rows and columns `folded`, if only that makes it narrow."""
    if not (costs.is_too_wide_to_solve(m.rows, band) and costs.is_narrow(m, analysis.support(m))):
        return None
    places, turned = np.arange(m.rows), m.transposed()
    order = np.where(places % 2, m.rows - 1 - places // 2, places // 2)
    picked = Picked(analysis, None, turned, turned, order, order)
    offsets = turned.diagonals(picked.nonzeros()).offsets
    band = Band(max(offsets[-1], 0), max(-offsets[0], 0))
    layout = by_columns(band, m.rows)
    if costs.is_too_wide_to_solve(m.rows, band) or not (packed := picked.packed(layout)):
        return None
    return Term(lambda x: cleaned(x, layout), [packed]), band


class GeneralSolve(NamedTuple):
    """A call of `jnp.linalg.solve`. Labels name the axes of the matrices and of the sides."""

    matrix: Matrix
    sides: Any
    batch: Sequence[int]  # The labels of the matrices' other axes.
    labels: Sequence[int]  # The labels of the sides' axes, and of the solution's.
    unknowns: int  # The label of the sides' axis along which the system lies.

    @classmethod
    def of(cls, eqn: JaxprEqn) -> "GeneralSolve | None":
        """Reads a solve by the product that defines it, and not by its LU factors."""
        if eqn.primitive.name != "custom_linear_solve" or not (bodies := bodies_of(eqn)):
            return None
        matvec, _, solver, _ = bodies
        is_general = versions.is_jaxs_general_solve(matvec.jaxpr, solver.jaxpr)
        if not (found := is_general and _product_in(matvec.jaxpr)):
            return None
        (own, labels, free, summed), (x,) = found, matvec.operands
        batch = [label for label in own if label not in (free, summed)]
        m = Matrix.of(x, own.index(free), own.index(summed))
        return cls(m, eqn.invars[-1], batch, labels, summed)

    @property
    def stored(self) -> Matrix:
        """The matrix with its axes in order, so that a solve with its transpose shares factors."""
        return self.matrix.transposed() if self.is_transposed else self.matrix

    @property
    def is_transposed(self) -> bool:
        return self.matrix.row > self.matrix.column


def _product_in(matvec: Any) -> tuple[Sequence[int], Sequence[int], int, int] | None:
    """Reads a function that multiplies its second input by a batch of matrices, its first.

    Returns the labels of the two inputs, and those of the matrices' free and summed axes.
    """
    jaxpr = matvec.jaxpr
    product = Contraction.of(jaxpr.eqns[0]) if jaxpr.eqns and len(jaxpr.invars) == 2 else None
    if not product or set(product.eqn.invars) != set(jaxpr.invars):
        return None
    side = product.eqn.invars.index(jaxpr.invars[0])
    (last,), result = product.eqn.outvars, product.result
    for eqn in jaxpr.eqns[1:]:
        is_copy = eqn.primitive is lax.reduce_sum_p and not eqn.params["axes"]
        if not (order := range(len(result)) if is_copy else permutation_of(eqn)) or eqn.invars != [
            last
        ]:
            return None
        (last,), result = eqn.outvars, [result[axis] for axis in order]
    if jaxpr.outvars != [last] or (len(product.free(side)), len(product.summed)) != (1, 1):
        return None
    (free,), (summed,), labels = product.free(side), product.summed, product.operands[1 - side]
    is_square = list(result) == [free if label == summed else label for label in labels]
    return (product.operands[side], labels, free, summed) if is_square else None
