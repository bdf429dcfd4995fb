"""The rules for a band's Cholesky factor L, and for its derivatives, which are bands too.

JAX writes the tangent as ``L phi(L^-1 S L^-H)``, where S is the matrix's tangent and `phi` keeps
the lower triangle and halves the diagonal. Each step of that is dense, so it is matched as a whole,
and so is its transpose.
"""

import dataclasses
import functools
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn

from jaxops._banded import kernels
from jaxops._banded.band import Band
from jaxops._compiler.bands import systems
from jaxops._compiler.bands.layouts import Diagonals, cleaned, repacked
from jaxops._compiler.bands.matrix import Matrix, Support, Term
from jaxops._compiler.bands.sources import Source
from jaxops._compiler.bands.systems import last_axes
from jaxops._compiler.bands.views import permutation_of

if TYPE_CHECKING:
    from jaxops._compiler.bands.analysis import Analysis

_OPERATION = "cholesky's derivative"


def _lower_band(m: Matrix, width: int) -> Support:
    support = m.support_of(range(-width, 1))
    return support if m.row < m.column else support[::-1]


class Factor(Source):
    """A Cholesky factor. The rule in solves.py computes it."""

    def nonzeros(self) -> Support:
        x = last_axes(self.eqn.invars[0])
        return _lower_band(self.m, systems.band_of(self.analysis, x, x.offsets <= 0).lower)

    def packed(self, layout: Any) -> None:
        return None


def _tangent(factor: jax.Array, lower: jax.Array, upper: jax.Array) -> jax.Array:
    """Returns the factor's tangent, given the columns and the rows of any banded tangent S.

    The kernel takes a Hermitian S. Any other is a sum of two, with the factors 1 and i.
    """
    band = Band(factor.shape[-2] - 1, 0)
    kernel = functools.partial(kernels.cholesky_tangent, band=band, implementation="native")
    even, odd = (lower + upper.conj()) / 2, (lower - upper.conj()) / 2
    if factor.dtype.kind == "c":
        return kernel(factor, even) + 1j * kernel(factor, -1j * odd)
    both = kernel(lax.complex(factor, jnp.zeros_like(factor)), lax.complex(even, odd))
    return both.real + both.imag


@dataclasses.dataclass
class Tangent(Source):
    factor: Matrix
    given: Matrix  # The matrix's tangent, or for a `Cotangent` the factor's cotangent.
    width: int
    takes_blocks = False

    def nonzeros(self) -> Support:
        return _lower_band(self.m, self.width)

    def _columns(self, m: Matrix, width: int) -> Term:
        return systems.for_kernels(self.analysis, m, Band(width, 0))

    def packed(self, layout: Diagonals) -> Term | None:
        own = systems.by_columns(Band(self.width, 0), self.m.rows)
        matrices = self.factor, self.given, self.given.transposed()
        return Term(
            lambda *xs: repacked(_tangent(*xs), own, layout, self.m.row < self.m.column),
            [self._columns(m, self.width) for m in matrices],
            self.m.atom,
        )


class Cotangent(Tangent):
    """The matrix's cotangent is dense, but a band of it needs only that band of the factor's."""

    def nonzeros(self) -> Support:
        return self.m.everywhere()

    def packed(self, layout: Diagonals) -> Term | None:
        width = max(self.width, *map(abs, layout.offsets))
        if systems.why_no_kernels(self.analysis, _OPERATION, self.factor, Band(width, 0)):
            return None
        own, is_turned = systems.by_columns(Band(width, 0), self.m.rows), self.m.row > self.m.column

        def pulled_back(factor: jax.Array, given: jax.Array) -> jax.Array:
            tangent = functools.partial(_tangent, factor)
            lower, upper = (
                cleaned(x, own) for x in jax.linear_transpose(tangent, given, given)(given)
            )
            return repacked(lower, own, layout, not is_turned) + repacked(
                upper, own, layout, is_turned
            )

        operands = [self._columns(m, width) for m in (self.factor, self.given)]
        return Term(pulled_back, operands, self.m.atom)


def derivative_of(analysis: "Analysis", eqn: JaxprEqn, m: Matrix) -> Source | None:
    """Returns the rule of a tangent's last product, or of a cotangent's last solve."""
    if set(m.axes) != set(last_axes(m.atom).axes) or not systems.is_system(m):
        return None
    is_tangent = eqn.primitive is lax.dot_general_p
    if not (found := (_tangent_in if is_tangent else _cotangent_in)(analysis, eqn)):
        return None
    factor, given = found
    band = systems.band_of(analysis, factor)
    # The kernel takes the factor's diagonal to be real.
    origin = analysis.graph.producer(_unscaled(analysis, factor)[0].atom)
    is_factor = origin is not None and origin.primitive.name == "cholesky"
    if band.upper or (m.atom.aval.dtype.kind == "c" and not is_factor):
        return None
    reach = systems.band_of(analysis, given) if is_tangent else band
    width = max(band.lower, reach.lower, reach.upper)
    if systems.why_no_kernels(analysis, _OPERATION, factor, Band(width, 0)):
        return None
    return (Tangent if is_tangent else Cotangent)(analysis, eqn, m, factor, given, width)


def _tangent_in(analysis: "Analysis", product: JaxprEqn) -> tuple[Matrix, Matrix] | None:
    if not (pair := _factors_of(product, last_axes(product.outvars[0]))):
        return None
    factor, x = pair[0], _within_phi(analysis, pair[1])
    for form in ((True, False, False), (False, True, True)):
        x = x and _sides_of(analysis, x, factor, form)
    return (factor, x) if x else None


def _cotangent_in(analysis: "Analysis", solve: JaxprEqn) -> tuple[Matrix, Matrix] | None:
    factor = last_axes(solve.invars[0])
    x: Matrix | None = last_axes(solve.outvars[0])
    for form in ((False, False, True), (True, True, False)):
        x = x and _sides_of(analysis, x, factor, form)
    if not (x := x and _within_phi(analysis, x)) or not (eqn := analysis.graph.producer(x.atom)):
        return None
    pair = _factors_of(eqn, x)
    return (factor, pair[1]) if pair and pair[0].transposed() == factor else None


def _sides_of(
    analysis: "Analysis", x: Matrix, factor: Matrix, form: tuple[bool, bool, bool]
) -> Matrix | None:
    """Undoes a solve with the factor. `form` has `left_side`, `transpose_a` and `conjugate_a`."""
    eqn = analysis.graph.producer(x.atom)
    if not eqn or eqn.primitive.name != "triangular_solve" or x != last_axes(x.atom):
        return None
    params, is_complex = eqn.params, x.atom.aval.dtype.kind == "c"
    has_form = (params["left_side"], params["transpose_a"]) == form[:2]
    has_form &= params["lower"] and not params["unit_diagonal"]
    has_form &= params["conjugate_a"] == form[2] or not is_complex
    return last_axes(eqn.invars[1]) if has_form and last_axes(eqn.invars[0]) == factor else None


def _factors_of(eqn: Any, m: Matrix) -> tuple[Matrix, Matrix] | None:
    """Returns the left and the right matrix, if `m` is their product over the same batch axes."""
    if (
        eqn.primitive is not lax.dot_general_p
        or len({x.aval.dtype for x in (*eqn.invars, m.atom)}) > 1
    ):
        return None
    (sums, batches), batch = eqn.params["dimension_numbers"], tuple(range(m.atom.aval.ndim - 2))
    is_plain = all(x.aval.shape == m.atom.aval.shape for x in eqn.invars) and len(sums[0]) == 1
    if not is_plain or any(tuple(axes) != batch for axes in batches):
        return None
    left, right = (
        Matrix.of(x, sum(m.axes) - int(axis), int(axis))
        for x, (axis,) in zip(eqn.invars, sums, strict=True)
    )
    return (left, right.transposed()) if m.row < m.column else (right, left.transposed())


def _within_phi(analysis: "Analysis", m: Matrix) -> Matrix | None:
    inner, factors = _unscaled(analysis, m)
    return inner if np.array_equal(factors, (1 - np.sign(m.offsets)) / 2) else None


def _unscaled(analysis: "Analysis", m: Matrix) -> tuple[Matrix, np.ndarray]:
    """Returns the matrix of which `m` is a copy with a known factor on each diagonal, and those."""
    factors = np.ones(m.offsets.shape)
    while eqn := analysis.graph.producer(m.atom):
        name, rank, operands = eqn.primitive.name, m.atom.aval.ndim, eqn.invars
        if permutation_of(eqn) == (*range(rank - 2), rank - 1, rank - 2):
            m = Matrix.of(operands[0], m.column, m.row)
            continue
        is_mask = name == "select_n" and len(operands) == 3
        if is_mask and analysis.masks.uniform(operands[1]) == 0:
            x, scale = operands[2], analysis.masks.profile(m.at(operands[0]))
        elif name == "div" and (divisor := analysis.masks.profile(m.at(operands[1]))) is not None:
            x, scale = operands[0], 1 / divisor if divisor.all() else None
        else:
            break
        if scale is None or x.aval.shape != m.atom.aval.shape:
            break
        m, factors = m.at(x), factors * scale
    return m, factors
