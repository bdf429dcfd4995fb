"""Rewrites the operations that read only some diagonals of a matrix, to compute only those."""

import functools
import math
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn

from jaxops._compiler.bands import alignment, costs, entries, packing
from jaxops._compiler.bands.analysis import Analysis
from jaxops._compiler.bands.layouts import Diagonals, Layout, cleaned
from jaxops._compiler.bands.matrix import MIN_SIDE, Matrix, Term, is_large, matrices_in
from jaxops._compiler.bands.rules import Round
from jaxops._compiler.frontend.bodies import bodies_of
from jaxops._compiler.frontend.jaxpr_graph import is_plain
from jaxops._movement.diagonal_band import Band

# A product that sums fewer terms than this is as fast as unpacking its band, unless that is narrow.
_MIN_TERMS_TO_UNPACK = 256


def _read(round_: Round, eqn: JaxprEqn, m: Matrix, layout: Diagonals, finish: Any) -> None:
    if not (is_large(m) and costs.is_narrow(m, m.support_of(layout.offsets))):
        return
    packed = round_.analysis.packed(m, layout)
    # XLA too computes only the entries that it gathers from elementwise steps.
    producers = filter(None, map(round_.graph.producer, packed.atoms()))
    if (
        packed.products()
        or any(map(bodies_of, producers))
        or costs.is_narrow(m, round_.analysis.support(m))
    ):
        round_.accept(eqn, Term(finish, [packed]), "diagonal", m, f"it computes only {layout}")


def read_entries(round_: Round, eqn: JaxprEqn) -> None:
    x, constants = eqn.invars[0], round_.analysis.constants
    found = entries.entries_of(eqn, constants)
    # The derivative of `diagflat` gathers from a matrix whose last two axes it has flattened.
    if not found and (flat := round_.graph.producer(x)) and _flattens_matrices(flat):
        (x,) = flat.invars
        found = entries.entries_of(eqn, constants, flat_columns=x.aval.shape[-1])
        last = x.aval.ndim - 2, x.aval.ndim - 1
        found = found._replace(axes=last) if found and found.axes == last[:1] else None
    if found:
        m = Matrix.of(x, *found.axes)
        layout = m.diagonals(m.support_of(found.offsets))
        _read(round_, eqn, m, layout, functools.partial(entries.read, found, layout))


def read_lines(round_: Round, eqn: JaxprEqn) -> None:
    """Computes a few rows or columns of a band, such as those of a boundary, from its diagonals."""
    analysis = round_.analysis
    for m in matrices_in(eqn.invars[0]):
        if costs.is_narrow(m, analysis.support(m)):
            read = _gathered_lines if eqn.primitive is lax.gather_p else _sliced_lines
            term = read(analysis, eqn, m)
            if term and not any(x is m.atom or x in eqn.outvars for x in term.atoms()):
                round_.replace(eqn, term)
            return


def _gathered_lines(analysis: Analysis, eqn: JaxprEqn, m: Matrix) -> Term | None:
    if not (found := entries.thin_entries_of(eqn, analysis.constants, m)):
        return None
    layout = m.diagonals(m.support_of(found.offsets) & analysis.support(m))
    return Term(functools.partial(entries.read, found, layout), [analysis.packed(m, layout)])


def _sliced_lines(analysis: Analysis, eqn: JaxprEqn, m: Matrix) -> Term | None:
    part = Matrix.of(eqn.outvars[0], *m.axes)
    if not is_plain(part.atom.aval) or min(part.rows, part.columns) >= MIN_SIDE:
        return None
    layout = part.diagonals(analysis.support(part))
    unpack = functools.partial(packing.unpack, axes=m.axes, layout=layout)
    return Term(unpack, [analysis.packed(part, layout)])


def read_back(round_: Round, eqn: JaxprEqn) -> None:
    """Drops a gather of what a scatter has just set, by which JAX differentiates `diagflat`."""
    scatter = round_.graph.producer(eqn.invars[0])
    if (
        not scatter
        or scatter.primitive is not lax.scatter_p
        or scatter.invars[1] is not eqn.invars[1]
    ):
        return
    constants = round_.analysis.constants
    own, other = (entries.Indexing.of(x) for x in (eqn, scatter))
    is_alike = own and other and own[:2] == other[:2]
    if not is_alike or eqn.outvars[0].aval.shape != scatter.invars[2].aval.shape:
        return
    written = entries.entries_of(scatter, constants, flat_columns=1)
    if written and entries.is_plain_scatter(scatter, written, constants):
        round_.replace(eqn, Term(lambda x: x, scatter.invars[2:]))


def _flattens_matrices(eqn: JaxprEqn) -> bool:
    if eqn.primitive is not lax.reshape_p or eqn.params["dimensions"] is not None:
        return False
    old, new = eqn.invars[0].aval.shape, eqn.outvars[0].aval.shape
    return len(old) == len(new) + 1 > 1 and old[:-2] == new[:-1]


def read_diagonals(round_: Round, eqn: JaxprEqn) -> None:
    """Rewrites `matrix_diag_part` and `tensor_diag_part`."""
    (x,), params = eqn.invars, eqn.params
    if params["implementation"] or params.get("rank", 1) != 1:
        return
    m, band = (
        Matrix.of(x, x.aval.ndim - 2, x.aval.ndim - 1),
        params.get("band", Band(0, 0, False, False)),
    )
    if band == band.within(m.rows, m.columns):
        layout = alignment.layout_of(band, m.rows, m.columns)
        padding = np.frombuffer(params.get("padding", bytes(16)), x.aval.dtype)[0]
        _read(
            round_, eqn, m, layout, functools.partial(alignment.to_aligned, band, padding, layout)
        )


def repack(round_: Round, eqn: JaxprEqn) -> None:
    """Computes a band that an earlier round has gathered, if its matrix now has a rule."""
    m = Matrix.of(eqn.invars[0], *eqn.params["axes"])
    term = round_.analysis.packed(m, eqn.params["layout"])
    if not any(atom is m.atom for atom in term.atoms()):
        round_.replace(eqn, term)


def reduce_band(round_: Round, eqn: JaxprEqn) -> None:
    """Rewrites a sum of a band, such as a trace, or the maximum of one among minus infinities."""
    (x,), axes = eqn.invars, set(eqn.params["axes"])
    fill = 0 if eqn.primitive is lax.reduce_sum_p else -math.inf
    for m in (m for m in matrices_in(x) if axes & set(m.axes)):
        m = m if m.column in axes else m.transposed()
        if layout := costs.layout_for_product(m, round_.analysis.support(m, fill)):
            packed = round_.analysis.packed(m, layout)
            term = Term(functools.partial(_reduced, eqn, m, layout, fill), [packed])
            operation = (
                "max" if fill else "trace" if m.row in axes and layout.offsets == (0,) else "sum"
            )
            round_.accept(eqn, term, operation, m, f"it computes only {layout}")
            return


def _reduced(eqn: JaxprEqn, m: Matrix, layout: Layout, fill: float, packed: jax.Array) -> jax.Array:
    axes, rank = eqn.params["axes"], len(m.batch)
    reduce = lax.reduce_max if fill else lax.reduce_sum
    rows = reduce(
        cleaned(packed, layout, fill), [rank + (0 if isinstance(layout, Diagonals) else 2)]
    )
    if not isinstance(layout, Diagonals):
        rows = layout.joined(rows, rank)
    order = [*m.batch_axes, m.row]
    total = reduce(rows, [place for place, axis in enumerate(order) if axis in axes])
    return total.transpose(np.argsort([axis for axis in order if axis not in axes]).tolist())


def _terms_in(eqn: JaxprEqn) -> int:
    """Returns how many terms an entry of a product sums. A solve counts as one with an inverse."""
    if eqn.primitive is not lax.dot_general_p:
        return max(eqn.outvars[0].aval.shape)
    shape, (axes, _) = eqn.invars[0].aval.shape, eqn.params["dimension_numbers"][0]
    return max((shape[axis] for axis in axes), default=0)


def compute_band_alone(round_: Round, eqn: JaxprEqn) -> None:
    """Computes only the band of a masked product, even if the whole matrix is then needed."""
    for m in matrices_in(eqn.outvars[0]):
        if not (layout := costs.layout_for_product(m, round_.analysis.support(m))):
            continue
        packed = round_.analysis.packed(m, layout)
        products = filter(None, map(round_.graph.producer, packed.products()))
        least = MIN_SIDE if isinstance(layout, Diagonals) else _MIN_TERMS_TO_UNPACK
        if max(map(_terms_in, products), default=0) >= least and all(
            atom is not m.atom for atom in packed.atoms()
        ):
            term = Term(functools.partial(packing.unpack, axes=m.axes, layout=layout), [packed])
            round_.accept(
                eqn, term, "matmul", m, f"its result is banded, so it computes only {layout}"
            )
        return
