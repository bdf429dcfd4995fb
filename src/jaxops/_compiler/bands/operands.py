"""Finds which operand of a product is the band, and how a dense operand lies in memory."""

import functools
import itertools
from typing import TYPE_CHECKING, Any

from jax.extend.core import JaxprEqn

from jaxops._compiler.bands import costs, elementwise
from jaxops._compiler.bands.contractions import Contraction, Labels, aligned
from jaxops._compiler.bands.layouts import Diagonals, Layout
from jaxops._compiler.bands.matrix import Matrix, Term
from jaxops._compiler.bands.views import permutation_of

if TYPE_CHECKING:
    from jaxops._compiler.bands.analysis import Analysis


def narrowest(analysis: "Analysis", product: Contraction) -> tuple[int, Matrix] | None:
    """Returns the side and the matrix with the most zero diagonals. Its columns are summed."""
    candidates = [
        (side, Matrix.of(product.eqn.invars[side], *map(product.operands[side].index, labels)))
        for side in (0, 1)
        for labels in itertools.product(product.free(side), product.summed)
    ]
    candidates = [(side, m) for side, m in candidates if min(m.rows, m.columns) > 1]
    return min(candidates, key=lambda x: analysis.support(x[1]).mean(), default=None)


def is_stencil(layout: Layout | None) -> bool:
    """Whether a product with that band adds shifted copies of its other operand.

    Only such a product is put in memory order. XLA moves a transpose past a scaling by itself, and
    folds one into a product of blocks.
    """
    return isinstance(layout, Diagonals) and len(layout.offsets) > 1


def in_memory_order(
    analysis: "Analysis", product: Contraction, side: int
) -> tuple[Contraction, Term]:
    """Returns the same product, and one of its operands without the transposes that led to it.

    On the CPU, XLA copies a transposed array before it sums or shifts it, which takes several times
    as long as the loop itself. The transposes stay on a GPU, where `diag(v.T @ v)` is as fast with
    them as without.
    """
    x, stored = product.eqn.invars[side], product.operands[side]
    if not analysis.target.is_gpu:
        stored = _stored(analysis, x, stored)
    reorder = functools.partial(aligned, labels=product.operands[side], wanted=stored)
    labels = (product.operands[0], stored) if side else (stored, product.operands[1])
    return product._replace(operands=labels), Term(reorder, [x])


def _stored(analysis: "Analysis", x: Any, labels: Labels) -> Labels:
    """Returns the labels of a value's axes, in the order of the array that it is computed from."""
    while (eqn := analysis.graph.producer(x)) and (found := _origin(analysis, eqn)):
        x, axes = found
        labels = [labels[axis] for axis in axes]
    return labels


def _origin(analysis: "Analysis", eqn: JaxprEqn) -> tuple[Any, Labels] | None:
    """Returns the operand whose order the result follows, and where its axes lie in the result."""
    shape = eqn.outvars[0].aval.shape
    axes = range(len(shape))
    if (permutation := permutation_of(eqn)) is not None:
        return eqn.invars[0], [permutation.index(axis) for axis in axes]
    if eqn.primitive.name in ("slice", "pad"):
        return eqn.invars[0], axes
    if eqn.primitive.name in elementwise.NAMES:
        for x in eqn.invars:
            if x.aval.shape == shape and not analysis.graph.made_by(x, "broadcast_in_dim"):
                return x, axes
    if (product := Contraction.of(eqn)) and (band := narrowest(analysis, product)):
        side, m = band
        layout = costs.layout_for_operand(m, analysis.support(m))
        row, column = (product.operands[side][axis] for axis in m.axes)
        labels = [row if label == column else label for label in product.operands[1 - side]]
        if is_stencil(layout) and sorted(labels) == sorted(product.result):
            return eqn.invars[1 - side], list(map(product.result.index, labels))
    return None
