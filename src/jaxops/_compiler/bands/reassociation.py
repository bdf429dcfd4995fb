"""Multiplies by the bands and thin factors that a matrix is made of, and not by the matrix.

With a hat matrix H = X B, the residuals (I - H) y become y - X (B y). A program that reads only
the diagonal of H besides then never makes H.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend.core import JaxprEqn

from jaxops._compiler.bands import costs
from jaxops._compiler.bands.contractions import Contraction, aligned
from jaxops._compiler.bands.matrix import Matrix, Term
from jaxops._compiler.bands.rules import Round
from jaxops._compiler.bands.views import axis_sources, viewed
from jaxops._core import versions

# Several small products replace one large one, so they must do far less arithmetic.
_MIN_GAIN, _MIN_ENTRIES = 4, 1 << 14
_MAX_EXPANDED = 48  # Following more equations would slow compilation down.
_SUMS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "add_any": operator.add,
    "sub": operator.sub,
}
_SCALINGS = {"mul": operator.mul, "div": operator.truediv}
_DTYPES = ("float32", "float64", "complex64", "complex128")


class _Operand(NamedTuple):
    """A matrix, with the product's label for each of its batch axes that is longer than 1."""

    m: Matrix
    batch: Mapping[int, int]

    def at(self, atom: Any) -> "_Operand":
        shape = atom.aval.shape
        batch = {axis: label for axis, label in self.batch.items() if shape and shape[axis] > 1}
        return _Operand(self.m.at(atom), batch)

    def labels(self, row: int, column: int) -> dict[int, int]:
        """Returns the labels of all axes along which the value varies, in the axes' order."""
        own = itertools.compress(zip(self.m.axes, (row, column), strict=True), self.m.varies)
        return dict(sorted([*self.batch.items(), *own]))


class _Applied(NamedTuple):
    """A matrix times vectors, with its multiplications for each vector."""

    term: Term
    cost: int
    uses_band: bool  # Whether it meets a band, or a product of which only a band is read elsewhere.


def multiply_by_parts(round_: Round, eqn: JaxprEqn) -> None:
    if not (product := _uniform_product(eqn)) or len(product.summed) != 1:
        return
    (summed,) = product.summed
    for side in (0, 1):
        for row in product.free(side):
            labels, atom = product.operands[side], eqn.invars[side]
            m = Matrix.of(atom, labels.index(row), labels.index(summed))
            if m.rows * m.columns < _MIN_ENTRIES:
                continue
            expansion = _Expansion(round_, product, row)
            given = [row if x == summed else x for x in product.operands[1 - side]]
            spread = functools.partial(expansion.spread, given, m.columns)
            matrix = _Operand(m, {axis: labels[axis] for axis in m.batch_axes}).at(atom)
            found = expansion.expanded(matrix, Term(spread, [eqn.invars[1 - side]]))
            if found and found.uses_band and _MIN_GAIN * found.cost <= m.rows * m.columns:
                reason = "an operand is made of bands and thin factors, so it multiplies by those"
                round_.accept(eqn, found.term, "matmul", m, reason)
                return


def _uniform_product(eqn: JaxprEqn) -> Contraction | None:
    """Returns the product if it neither converts nor rounds to a narrow type."""
    dtypes = {x.aval.dtype.name for x in (*eqn.invars, *eqn.outvars)}
    return Contraction.of(eqn) if len(dtypes) == 1 and dtypes <= set(_DTYPES) else None


class _Expansion:
    """Applies matrices to vectors, which have the axes of the result and lie along `row`."""

    def __init__(self, round_: Round, product: Contraction, row: int) -> None:
        self._round, self._product, self._row = round_, product, row
        (self._column,) = product.summed
        self._room = _MAX_EXPANDED

    def spread(self, labels: list[int], length: int, x: jax.Array) -> jax.Array:
        """Returns an array with those labels as vectors of that length."""
        result, sizes = self._product.result, self._product.sizes | {self._row: length}
        return jnp.broadcast_to(aligned(x, labels, result), [sizes[label] for label in result])

    def applied(self, matrix: _Operand, vectors: Term) -> _Applied:
        """Returns the cheaper of the products with the matrix itself, and with its parts."""
        whole = self._whole(matrix, vectors)
        parts = None if whole.uses_band else self.expanded(matrix, vectors)
        return parts if parts and parts.cost < whole.cost else whole

    def expanded(self, matrix: _Operand, vectors: Term) -> _Applied | None:
        matrix = self._without_views(matrix)
        if not all(matrix.m.varies):
            return self._whole(matrix, vectors)
        eqn, self._room = self._producer(matrix), self._room - 1
        if not eqn or self._room < 0:
            return None
        if combine := _SUMS.get(eqn.primitive.name):
            return self._summed(combine, [matrix.at(x) for x in eqn.invars], vectors)
        if eqn.primitive.name == "neg":
            inner = self.applied(matrix.at(eqn.invars[0]), vectors)
            return inner._replace(term=Term(operator.neg, [inner.term]))
        if scale := _SCALINGS.get(eqn.primitive.name):
            return self._scaled(scale, [matrix.at(x) for x in eqn.invars], vectors)
        return self._factored(eqn, matrix, vectors)

    def _summed(
        self, combine: Callable[..., Any], operands: list[_Operand], vectors: Term
    ) -> _Applied | None:
        """Splits a band off a sum, or splits the terms of a product's derivative.

        Other dense matrices stay together. Their entries may cancel exactly, as in x[i] - x[j],
        where their products with the vectors would not.
        """
        first, second = (self.applied(x, vectors) for x in operands)
        has_band = any(self._whole(x, vectors).uses_band for x in operands)
        if not (has_band or (first.uses_band and second.uses_band)):
            return None
        return _Applied(Term(combine, [first.term, second.term]), first.cost + second.cost, True)

    def _producer(self, matrix: _Operand) -> JaxprEqn | None:
        eqn = self._round.graph.producer(matrix.m.atom)
        if not eqn or versions.is_placed_elsewhere(eqn.ctx):
            return None
        return eqn if all(x.aval.dtype == self._product.dtype for x in eqn.invars) else None

    def _without_views(self, matrix: _Operand) -> _Operand:
        while (eqn := self._producer(matrix)) and (m := viewed(eqn, matrix.m)):
            sources = axis_sources(eqn) or []
            batch = {
                i: label for axis, label in matrix.batch.items() if (i := sources[axis]) is not None
            }
            # A reshape that merges or splits batch axes leaves those without labels.
            if any(m.atom.aval.shape[axis] > 1 and axis not in batch for axis in m.batch_axes):
                break
            matrix = _Operand(m, batch).at(m.atom)
        return matrix

    def _whole(self, matrix: _Operand, vectors: Term) -> _Applied:
        m, labels = matrix.m, matrix.labels(self._row, self._column)
        given = [self._column if x == self._row else x for x in self._product.result]
        wanted = [x for x in self._product.result if x != self._row or m.varies[0]]

        def multiplied(a: jax.Array, x: jax.Array) -> jax.Array:
            y = self._product.by_product(_squeezed(a, labels), x, [*labels.values()], given, wanted)
            return self.spread(wanted, m.rows, y)

        term = Term(multiplied, [m.atom, vectors])
        if not all(m.varies):
            return _Applied(term, m.rows + m.columns, False)
        cost = costs.of_product(m, self._round.analysis.support(m))
        return _Applied(term, cost, cost < m.rows * m.columns)

    def _scaled(
        self, scale: Callable[..., Any], operands: list[_Operand], vectors: Term
    ) -> _Applied | None:
        """Moves a scaling of the columns onto the vectors, or one of the rows onto the result."""
        matrix, factors = operands
        if scale is operator.mul and all(self._without_views(factors).m.varies):
            matrix, factors = factors, matrix
        factors = self._without_views(factors)
        if all(factors.m.varies):
            return None
        labels = factors.labels(self._row, self._row)

        def scaled(x: jax.Array, by: jax.Array) -> jax.Array:
            return scale(
                x, aligned(_squeezed(by, labels), [*labels.values()], self._product.result)
            )

        if factors.m.varies[1]:
            return self.applied(matrix, Term(scaled, [vectors, factors.m.atom]))
        inner = self.applied(matrix, vectors)
        return inner._replace(term=Term(scaled, [inner.term, factors.m.atom]))

    def _factored(self, eqn: JaxprEqn, matrix: _Operand, vectors: Term) -> _Applied | None:
        """Applies a product's right factor, and then its left one."""
        product = _uniform_product(eqn) if eqn.primitive.name == "dot_general" else None
        if (
            not product
            or len(product.summed) > 1
            or eqn.params["precision"] != self._product.eqn.params["precision"]
        ):
            return None
        m, factors = matrix.m, {}
        for atom, labels in zip(eqn.invars, product.operands, strict=True):
            own = {place: labels.index(x) for place, x in enumerate(product.result) if x in labels}
            summed = next(map(labels.index, product.summed), None)
            inner = 1 if summed is None else atom.aval.shape[summed]
            batch = {own[axis]: label for axis, label in matrix.batch.items() if axis in own}
            if m.row in own and m.column not in own:
                factors["left"] = _Operand(Matrix(atom, own[m.row], summed, m.rows, inner), batch)
            elif m.column in own and m.row not in own:
                factors["right"] = _Operand(
                    Matrix(atom, summed, own[m.column], inner, m.columns), batch
                )
        if len(factors) < 2:
            return None
        right = self.applied(factors["right"], vectors)
        left = self.applied(factors["left"], right.term)
        uses_band = left.uses_band or right.uses_band or m.atom in self._round.partial_products
        return _Applied(left.term, left.cost + right.cost, uses_band)


def _squeezed(x: jax.Array, labels: Mapping[int, int]) -> jax.Array:
    """Drops the axes that have no label, all of which have size 1."""
    return jnp.reshape(x, [jnp.shape(x)[axis] for axis in labels])
