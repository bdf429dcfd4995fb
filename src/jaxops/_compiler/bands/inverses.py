"""The rules for some diagonals of ``solve(a, b)`` where both are bands, by selected inversion.

They serve the diagonal of an inverse, the trace of a solve, and the derivatives of `slogdet`.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from jax.extend.core import JaxprEqn

from jaxops._banded import kernels
from jaxops._banded.band import Band
from jaxops._compiler.bands import systems
from jaxops._compiler.bands.contractions import aligned
from jaxops._compiler.bands.layouts import MAX_UNROLLED, Diagonals, cleaned, repacked, shifted
from jaxops._compiler.bands.matrix import Matrix, Term
from jaxops._compiler.bands.sources import Source
from jaxops._compiler.bands.systems import GeneralSolve, last_axes
from jaxops._core.padding import padded

if TYPE_CHECKING:
    from jaxops._compiler.bands.analysis import Analysis

_MAX_TERMS = 8 * MAX_UNROLLED  # Each pair of a wanted diagonal and one of the sides' is a term.


@dataclasses.dataclass
class Solution(Source):
    """The product of the inverse of `stored`, or of its transpose, with the matrices `sides`."""

    stored: Matrix
    is_transposed: bool
    sides: Matrix  # Its rows are along the unknowns.
    batch: Sequence[int]  # Where the batch axes of `stored` lie among those of `sides`.
    takes_blocks = False

    def band(self) -> Band:
        return systems.band_of(self.analysis, self.stored)

    def factors(self, band: Band) -> Term:
        """Returns the LU factors of the matrices, packed for a band that may be wider."""
        factorise = functools.partial(kernels.lu, band=band, implementation="native")
        return Term(factorise, [systems.for_kernels(self.analysis, self.stored, band)])

    def packed(self, layout: Diagonals) -> Term | None:
        is_turned, size = self.m.row != self.sides.row, self.stored.rows
        wanted = layout.transposed() if is_turned else layout
        columns = self.sides.transposed()
        given = columns.diagonals(self.analysis.support(columns))
        if len(wanted.offsets) * len(given.offsets) > _MAX_TERMS:
            return None
        offsets = sorted({k + n for k in wanted.offsets for n in given.offsets})
        needed = Diagonals(tuple(offsets), size, size)
        # The kernel gives the inverse's transpose, on the diagonals that `band` has.
        ends = (needed if self.is_transposed else needed.transposed()).offsets
        own = self.band()
        band = Band(max(own.lower, -ends[0]), max(own.upper, ends[-1]))
        if systems.why_no_kernels(self.analysis, "inverse", self.stored, band):
            return None

        def multiplied(factors: jax.Array, b: jax.Array) -> jax.Array:
            found = kernels.inverse(factors, band=band, implementation="native")
            made = systems.by_columns(band, size).transposed()
            found = cleaned(repacked(found, made, needed, not self.is_transposed), needed)
            found = aligned(found, [*self.batch, -2, -1], [*range(b.ndim - 2), -2, -1])
            b = cleaned(b, given)
            lines = (
                sum(
                    found[..., offsets.index(k + n), :] * shifted(b[..., d, :], -1, k, size)
                    for d, n in enumerate(given.offsets)
                )
                for k in wanted.offsets
            )
            return repacked(jnp.stack(list(lines), -2), wanted, layout, is_turned)

        operands = [self.factors(band), self.analysis.packed(columns, given)]
        return Term(multiplied, operands, self.m.atom)


@dataclasses.dataclass
class CholeskySolution(Solution):
    """The two triangular solves of `cho_solve`. `stored` is the first, lower triangle."""

    conjugates: Sequence[bool] = ()  # Whether the lower and the upper triangle are conjugated.

    def band(self) -> Band:
        width = systems.band_of(self.analysis, self.stored, self.stored.offsets <= 0).lower
        return Band(width, width)

    def factors(self, band: Band) -> Term:
        def as_lu(triangle: jax.Array) -> jax.Array:
            lower, upper = (triangle.conj() if flag else triangle for flag in self.conjugates)
            diagonal, multipliers = lower[..., :1, :], lower[..., 1:, :]
            rows = padded(upper * diagonal, -2, 0, band.width + 1)
            return jnp.concatenate(
                [rows, padded(multipliers / diagonal, -2, 0, band.lower + 1)], -2
            )

        own = Band(self.band().lower, 0)
        return Term(as_lu, [systems.for_kernels(self.analysis, self.stored, own)])


def solution_of(analysis: "Analysis", eqn: JaxprEqn, m: Matrix) -> Source | None:
    if not (system := GeneralSolve.of(eqn)):
        return _cholesky_solution(analysis, eqn, m)
    row = system.labels.index(system.unknowns)
    others = [label for axis, label in enumerate(system.labels) if axis not in m.axes]
    if row not in m.axes or set(system.batch) - set(others) or not systems.is_system(system.matrix):
        return None
    sides = Matrix.of(system.sides, row, sum(m.axes) - row)
    batch = list(map(others.index, system.batch))
    return Solution(analysis, eqn, m, system.stored, system.is_transposed, sides, batch)


def _cholesky_solution(analysis: "Analysis", eqn: JaxprEqn, m: Matrix) -> Source | None:
    first = analysis.graph.producer(eqn.invars[-1])
    if not first or {x.primitive.name for x in (first, eqn)} != {"triangular_solve"}:
        return None
    pair, triangle = (first.params, eqn.params), last_axes(eqn.invars[0])
    is_lower = first.params["lower"]
    forms = [(x["left_side"], x["unit_diagonal"], x["lower"], x["transpose_a"]) for x in pair]
    if forms != [(True, False, is_lower, not is_lower), (True, False, is_lower, is_lower)]:
        return None
    is_shared = first.invars[0] is triangle.atom and systems.is_system(triangle)
    if not is_shared or set(m.axes) != set(triangle.axes):
        return None
    lower, sides = triangle if is_lower else triangle.transposed(), last_axes(first.invars[1])
    conjugates = [x["conjugate_a"] for x in pair]
    return CholeskySolution(analysis, eqn, m, lower, False, sides, range(len(m.batch)), conjugates)
