"""The rules of matrix products and Kronecker products, in the form of those in sources.py."""

import dataclasses
import functools
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._compiler.bands import costs
from jaxops._compiler.bands.contractions import Contraction, band_of_product
from jaxops._compiler.bands.layouts import (
    MAX_UNROLLED,
    Diagonals,
    cleaned,
    repacked,
    shifted,
)
from jaxops._compiler.bands.matrix import Matrix, Support, Term
from jaxops._compiler.bands.sources import Source


@dataclasses.dataclass
class Kronecker(Source):
    """A Kronecker product. Each entry of `outer` scales a block, which is `inner`."""

    outer: Matrix
    inner: Matrix
    takes_blocks = False

    def _offsets(self) -> list[tuple[int, ...]]:
        return [x.diagonals(self.analysis.support(x)).offsets for x in (self.outer, self.inner)]

    def nonzeros(self) -> Support:
        outer, inner = map(np.array, self._offsets())
        return self.m.support_of(np.add.outer(outer * self.inner.rows, inner).ravel())

    def packed(self, layout: Diagonals) -> Term | None:
        outer, inner = (
            Diagonals(offsets, x.rows, x.columns)
            for offsets, x in zip(self._offsets(), (self.outer, self.inner), strict=True)
        )
        if len(outer.offsets) * len(inner.offsets) > MAX_UNROLLED:
            return None

        def multiplied(a: jax.Array, b: jax.Array) -> jax.Array:
            a, b = (x.reshape(*x.shape[:-4], *x.shape[-2:]) for x in (a, b))
            a, b, terms = cleaned(a, outer), cleaned(b, inner), []
            for (d, k), (e, n) in itertools.product(
                *map(enumerate, (outer.offsets, inner.offsets))
            ):
                line = lax.collapse(a[..., d, :, None] * b[..., e, None, :], a.ndim - 2)
                own = Diagonals((k * inner.rows + n,), layout.rows, layout.columns)
                terms.append(repacked(line[..., None, :], own, layout))
            return functools.reduce(jnp.add, terms)

        pairs = (self.outer, outer), (self.inner, inner)
        return Term(multiplied, list(itertools.starmap(self.analysis.packed, pairs)))


@dataclasses.dataclass
class Product(Source):
    """A matrix product whose rows come from one operand, and whose columns from the other."""

    product: Contraction

    @functools.cached_property
    def _labels(self) -> list[int]:
        return [self.product.result[axis] for axis in self.m.axes]

    @functools.cached_property
    def _factors(self) -> list[Matrix]:
        """The operands as the left and the right matrix, if the product is only that of those."""
        (row, column), operands = self._labels, self.product.operands
        if len(self.product.summed) != 1 or len(self.product.free(0) + self.product.free(1)) > 2:
            return []
        sides, (summed,) = (0, 1) if row in operands[0] else (1, 0), self.product.summed
        pairs = zip(sides, ((row, summed), (summed, column)), strict=True)
        return [Matrix.of(self.eqn.invars[i], *map(operands[i].index, pair)) for i, pair in pairs]

    def _offsets(self, x: Matrix) -> np.ndarray:
        return x.offsets[self.analysis.support(x)]

    def nonzeros(self) -> Support:
        if not self._factors:
            return self.m.everywhere()
        few, many = sorted(map(self._offsets, self._factors), key=len)
        if len(few) <= MAX_UNROLLED:
            return self.m.support_of(np.add.outer(few, many).ravel())
        return self.m.support_of(np.arange(few[0] + many[0], few[-1] + many[-1] + 1))

    def packed(self, layout: Any) -> Term | None:
        if self.m.atom in self.analysis.dense:
            return None
        if self._factors and all(self._factors[0].varies):
            left, right = self._factors
            narrow = left if len(self._offsets(left)) <= len(self._offsets(right)) else right
            if isinstance(
                costs.layout_for_product(narrow, self.analysis.support(narrow)), Diagonals
            ):
                return self._with_a_band(layout, narrow is right)
        inner = layout
        if isinstance(layout, Diagonals):
            inner = costs.layout_for_product(self.m, self.m.support_of(layout.offsets))
            if inner is None:
                return None
            inner = layout if isinstance(inner, Diagonals) and layout.is_unrolled else inner
        row, column = self._labels
        band = functools.partial(band_of_product, self.product, row, column, inner)
        return Term(lambda *xs: repacked(band(*xs), inner, layout), self.eqn.invars, self.m.atom)

    def _with_a_band(self, layout: Any, is_on_the_right: bool) -> Term:
        """Adds up the products of each diagonal of the narrow factor with the other's."""
        wanted = self.m.diagonals(self.analysis.support(self.m) & self.m.support_of(layout.offsets))
        left, right = self._factors
        if is_on_the_right:
            left, right, wanted = right.transposed(), left.transposed(), wanted.transposed()
        first = left.diagonals(self.analysis.support(left))
        needed = right.support_of(np.subtract.outer(wanted.offsets, first.offsets).ravel())
        second = right.diagonals(needed & self.analysis.support(right))
        batch = [label for label in self.product.result if label not in self._labels]
        side = int((self._labels[0] in self.product.operands[0]) == is_on_the_right)
        labels = [
            [*(label for label in self.product.operands[i] if label in batch), -2, -1]
            for i in (side, 1 - side)
        ]

        def multiplied(a: jax.Array, b: jax.Array) -> jax.Array:
            a, b, pairs = cleaned(a, first), cleaned(b, second), []
            for d, k in enumerate(first.offsets):
                moved = dataclasses.replace(second, offsets=tuple(n - k for n in wanted.offsets))
                pairs.append(
                    (a[..., d : d + 1, :], shifted(repacked(b, second, moved), -1, k, first.rows))
                )
            total = self.product.by_elements(pairs, *labels, [*batch, -2, -1])
            return repacked(total, wanted, layout, is_on_the_right)

        operands = [self.analysis.packed(left, first), self.analysis.packed(right, second)]
        return Term(multiplied, operands, self.m.atom)
