"""Rewrites a matrix product that has a band as an operand."""

import functools
from typing import Any

from jax.extend.core import JaxprEqn

from jaxops._compiler.bands import costs
from jaxops._compiler.bands.contractions import Contraction, times_band
from jaxops._compiler.bands.layouts import Blocks, Layout
from jaxops._compiler.bands.matrix import Matrix, Term, is_large
from jaxops._compiler.bands.operands import in_memory_order, is_stencil, narrowest
from jaxops._compiler.bands.rules import Round
from jaxops._compiler.bands.views import viewed


def multiply_by_band(round_: Round, eqn: JaxprEqn) -> None:
    product = Contraction.of(eqn)
    if not product or not (band := narrowest(round_.analysis, product)):
        return
    side, m = band
    layout = costs.layout_for_operand(m, round_.analysis.support(m))
    if layout is None:
        round_.decline(eqn, "matmul", m, costs.TOO_WIDE if is_large(m) else costs.TOO_SMALL)
        return
    other: Any = eqn.invars[1 - side]
    if isinstance(layout, Blocks):
        m, layout = _as_first_made(round_, m, layout)
    elif is_stencil(layout):
        product, other = in_memory_order(round_.analysis, product, 1 - side)
    function = functools.partial(times_band, product, side, m.axes, layout)
    term = Term(function, [round_.analysis.packed(m, layout), other])
    how = "it is a scaling" if layout.offsets == (0,) else f"it multiplies by {layout}"
    round_.accept(eqn, term, "matmul", m, f"an operand is banded, so {how}")


def _as_first_made(round_: Round, m: Matrix, layout: Layout) -> tuple[Matrix, Layout]:
    """Turns the matrix as it was before any transposes, so that its readers share its blocks."""
    inner = m
    while (
        (eqn := round_.graph.producer(inner.atom)) and (x := viewed(eqn, inner)) and all(x.varies)
    ):
        inner = x
    if inner.axes[0] < inner.axes[1]:
        return m, layout
    turned = costs.layout_for_product(m.transposed(), round_.analysis.support(m.transposed()))
    return (m.transposed(), turned) if isinstance(turned, Blocks) else (m, layout)
