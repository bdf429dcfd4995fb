"""Rewrites the operations that read only some diagonals of a matrix, to compute only those."""

import functools
import math
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn

from jaxops._compiler.bands import costs, entries, packing
from jaxops._compiler.bands.layouts import Diagonals, Layout, cleaned
from jaxops._compiler.bands.matrix import Matrix, Term
from jaxops._compiler.bands.rules import Round, is_large, matrices_in
from jaxops._compiler.frontend.bodies import bodies_of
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
    if found := entries.entries_of(eqn, round_.analysis.constants):
        m = Matrix.of(eqn.invars[0], *found.axes)
        layout = m.diagonals(m.support_of(found.offsets))
        _read(round_, eqn, m, layout, functools.partial(entries.read, found, layout))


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
        layout = entries.layout_of(band, m.rows, m.columns)
        padding = np.frombuffer(params.get("padding", bytes(16)), x.aval.dtype)[0]
        _read(round_, eqn, m, layout, functools.partial(entries.to_aligned, band, padding, layout))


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


def compute_band_alone(round_: Round, eqn: JaxprEqn) -> None:
    """Computes only the band of a masked product, even if the whole matrix is then needed."""
    for m in matrices_in(eqn.outvars[0]):
        if not (layout := costs.layout_for_product(m, round_.analysis.support(m))):
            continue
        packed = round_.analysis.packed(m, layout)
        products = filter(None, map(round_.graph.producer, packed.products()))
        terms = (
            x.invars[0].aval.shape[i] for x in products for i in x.params["dimension_numbers"][0][0]
        )
        least = costs.MIN_SIDE if isinstance(layout, Diagonals) else _MIN_TERMS_TO_UNPACK
        if max(terms, default=0) >= least and all(atom is not m.atom for atom in packed.atoms()):
            term = Term(functools.partial(packing.unpack, axes=m.axes, layout=layout), [packed])
            round_.accept(
                eqn, term, "matmul", m, f"its result is banded, so it computes only {layout}"
            )
        return
