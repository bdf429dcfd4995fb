"""Rewrites the factorisations of a band, and the solves with one, to the banded kernels."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn, jaxpr_as_fun

from jaxops._banded import kernels
from jaxops._banded.band import Band
from jaxops._banded.solve import solve
from jaxops._compiler.bands import costs, lu_solves, packing, systems
from jaxops._compiler.bands.contractions import aligned
from jaxops._compiler.bands.layouts import Diagonals, shifted
from jaxops._compiler.bands.matrix import Matrix, Support, Term, matrices_in
from jaxops._compiler.bands.rules import Round
from jaxops._compiler.bands.systems import GeneralSolve, last_axes
from jaxops._compiler.decisions import BANDED, Decision
from jaxops._compiler.frontend.bodies import bodies_of
from jaxops._core import versions

_MIN_TRIDIAGONAL_UNKNOWNS = 256


class _System(NamedTuple):
    packed: Term  # The diagonals, as the kernels take them.
    band: Band
    is_folded: bool = False  # Whether the unknowns are in the order of `systems.folded`.

    @property
    def reason(self) -> str:
        how = "once its two ends are interleaved, " * self.is_folded
        return f"{how}its matrix has only the diagonals {-self.band.lower} to {self.band.upper}"

    def solve(self, ab: jax.Array, b: jax.Array, is_transposed: bool = False) -> jax.Array:
        if not self.band.width:
            return b / ab.mT
        factors = kernels.lu(ab, band=self.band, implementation=None)
        band = self.band.flipped() if is_transposed else self.band
        b = systems.folded(b) if self.is_folded else b
        x = solve(ab, b, factors, band=band, definite=False, implementation=None)
        return systems.unfolded(x) if self.is_folded else x


def _for_kernels(
    round_: Round, eqn: JaxprEqn, operation: str, m: Matrix, read: Support | None = None
) -> _System | None:
    """Returns the system of a matrix, or of its triangle that is `read`, if the kernels gain."""
    if not systems.is_system(m):
        return None
    analysis = round_.analysis
    band = systems.band_of(analysis, m, True if read is None else read)
    folded = systems.for_folding(analysis, m, band) if read is None else None
    found = _System(*folded, is_folded=True) if folded else None
    band = found.band if found else band
    columns = eqn.invars[-1].aval.size * m.rows // m.atom.aval.size if len(eqn.invars) > 1 else 0
    if reason := systems.why_no_kernels(analysis, operation, m, band, columns):
        round_.decline(eqn, operation, m, reason)
        return None
    return found or _System(systems.for_kernels(analysis, m, band), band)


def solve_triangular(round_: Round, eqn: JaxprEqn) -> None:
    m, params = last_axes(eqn.invars[0]), eqn.params
    triangle = m.offsets <= 0 if params["lower"] else m.offsets >= 0
    if not (found := _for_kernels(round_, eqn, "solve_triangular", m, triangle)):
        return
    packed, band, _ = found
    is_transposed = params["transpose_a"] == params["left_side"]
    used = Band(band.lower, band.upper, is_transposed, params["unit_diagonal"])

    def solved(ab: jax.Array, b: jax.Array) -> jax.Array:
        ab, b = ab.conj() if params["conjugate_a"] else ab, b if params["left_side"] else b.mT
        if band.width:
            b = kernels.triangular(ab, b, band=used, implementation=None)
        elif not used.unit_diagonal:
            b = b / ab.mT
        return b if params["left_side"] else b.mT

    round_.accept(eqn, Term(solved, [packed, eqn.invars[1]]), "solve_triangular", m, found.reason)


def cholesky(round_: Round, eqn: JaxprEqn) -> None:
    m = last_axes(eqn.invars[0])
    if not (found := _for_kernels(round_, eqn, "cholesky", m, m.offsets <= 0)):
        return
    packed, band, _ = found

    def factorised(ab: jax.Array) -> jax.Array:
        factor = kernels.cholesky(ab, band=band, implementation=None)
        # JAX's factor is NaN from its first entry on, if the matrix is not positive definite.
        has_failed = jnp.isnan(factor[..., :1, :]).any(-1, keepdims=True)
        layout = Diagonals(tuple(range(band.lower + 1)), m.rows, m.rows)
        return packing.unpack(jnp.where(has_failed, np.nan, factor), m.axes[::-1], layout)

    round_.accept(eqn, Term(factorised, [packed]), "cholesky", m, found.reason)


def determinant(round_: Round, eqn: JaxprEqn) -> None:
    """Rewrites the LU factorisation of `slogdet`, which reads only the pivots and their rows."""
    m = last_axes(eqn.invars[0])
    if not versions.is_from_jaxs_slogdet(eqn) or not _feeds_only_a_determinant(round_, eqn):
        return
    if not (found := _for_kernels(round_, eqn, "slogdet", m)):
        return
    packed, band, _ = found

    def factorised(ab: jax.Array) -> Sequence[jax.Array]:
        factors = kernels.lu(ab, band=band, implementation="native")
        pivots, rows = factors[..., :1, :], jnp.arange(m.rows, dtype=np.int32)
        # Elimination goes on with NaNs after a pivot of zero, which already settles the result.
        first_zero = jnp.where(pivots == 0, rows, m.rows).min(-1, keepdims=True)
        pivots = jnp.where(rows > first_zero, 1, pivots)
        exchanged = rows + factors[..., -1, :].real.astype(np.int32)
        return packing.unpack(pivots, m.axes, Diagonals((0,), m.rows, m.rows)), exchanged, exchanged

    round_.accept(eqn, Term(factorised, [packed]), "slogdet", m, found.reason)


def _feeds_only_a_determinant(round_: Round, eqn: JaxprEqn) -> bool:
    """Whether only a gather reads the factors. A derivative would solve with them."""
    graph, (factors, _, permutation) = round_.graph, eqn.outvars
    is_gathered = all(user.primitive is lax.gather_p for user in graph.users(factors))
    is_kept = graph.is_result(factors) or graph.is_result(permutation) or graph.users(permutation)
    return is_gathered and not is_kept


def solve_general(round_: Round, eqn: JaxprEqn) -> None:
    if not (system := GeneralSolve.of(eqn)):
        _inline_solver(round_, eqn)
        return
    m, labels = system.stored, system.labels
    if not (found := _for_kernels(round_, eqn, "solve", m)):
        return
    order = list(dict.fromkeys((*system.batch, system.unknowns, *labels)))

    def solved(ab: jax.Array, b: jax.Array) -> list[jax.Array]:
        b = aligned(b, labels, order)
        x = found.solve(ab, b.reshape(*ab.shape[:-2], m.rows, -1), system.is_transposed)
        return [aligned(x.reshape(b.shape), order, labels)]

    round_.accept(eqn, Term(solved, [found.packed, system.sides]), "solve", m, found.reason)


def solve_with_factors(round_: Round, eqn: JaxprEqn) -> None:
    """Rewrites `lu_solve`, at its last step, to a solve with the matrix that was factorised."""
    if not (match := lu_solves.ending_at(round_.graph, eqn)):
        return
    m, sides = match
    if found := _for_kernels(round_, eqn, "lu_solve", m):
        round_.accept(eqn, Term(found.solve, [found.packed, sides]), "lu_solve", m, found.reason)


def _inline_solver(round_: Round, eqn: JaxprEqn) -> None:
    """Inlines a solver that is given a band. No derivative is to come that would need the call."""
    if not (bodies := bodies_of(eqn)):
        return
    solver, sides = bodies[2], eqn.invars[sum(eqn.params["const_lengths"]) :]
    matrices = (m for x in solver.operands for m in matrices_in(x))
    if any(costs.is_narrow(m, round_.analysis.support(m)) for m in matrices):
        body = versions.as_lowered(jaxpr_as_fun(solver.jaxpr), *solver.jaxpr.in_avals)
        round_.graph.replace_by_call(eqn, jaxpr_as_fun(body), [*solver.operands, *sides])


def solve_tridiagonal(round_: Round, eqn: JaxprEqn) -> None:
    b = eqn.invars[3].aval
    if any(eqn.params.values()) or b.size < _MIN_TRIDIAGONAL_UNKNOWNS or b.shape[-2] < 2:
        return

    def solved(lower: jax.Array, main: jax.Array, upper: jax.Array, b: jax.Array) -> jax.Array:
        size = main.shape[-1]
        ab = jnp.stack([shifted(upper, -1, -1, size), main, shifted(lower, -1, 1, size)], -2)
        return solve(ab, b, band=Band(1, 1), definite=False, implementation=None)

    if b.dtype.name in systems.DTYPES:
        round_.replace(eqn, Term(solved, eqn.invars))
        traceback, reason = eqn.source_info.traceback, "it runs as solve_banded"
        round_.decisions.append(Decision(traceback, "tridiagonal_solve", b, BANDED, reason))
