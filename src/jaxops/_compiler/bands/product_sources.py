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
from jaxops._compiler.bands.contractions import Contraction, band_of_product, product_of_blocks
from jaxops._compiler.bands.layouts import (
    MAX_UNROLLED,
    Blocks,
    Diagonals,
    cleaned,
    repacked,
    shifted,
)
from jaxops._compiler.bands.matrix import Matrix, Support, Term
from jaxops._compiler.bands.operands import in_memory_order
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
        """The operands as the left and the right matrix. Their other axes are a batch."""
        (row, column), operands = self._labels, self.product.operands
        if (summed := self.product.inner) is None:
            return []
        sides = (0, 1) if row in operands[0] else (1, 0)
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
        for factor in sorted(self._factors, key=lambda x: len(self._offsets(x))):
            own = costs.layout_for_product(factor, self.analysis.support(factor))
            if isinstance(own, Diagonals):
                return self._with_a_band(layout, factor is self._factors[1])
        if self._factors and (term := self._in_blocks(layout)):
            return term
        inner = layout
        if isinstance(layout, Diagonals):
            inner = costs.layout_for_product(self.m, self.m.support_of(layout.offsets))
            if inner is None:
                return None
            inner = layout if isinstance(inner, Diagonals) and layout.is_unrolled else inner
        product, operands = self.product, list(self.eqn.invars)
        if isinstance(inner, Diagonals):
            for side in (0, 1):
                product, operands[side] = in_memory_order(self.analysis, product, side)
        row, column = self._labels
        band = functools.partial(band_of_product, product, row, column, inner)
        return Term(lambda *xs: repacked(band(*xs), inner, layout), operands, self.m.atom)

    def _in_blocks(self, layout: Any) -> Term | None:
        """Multiplies block by block, if only a band of each factor reaches the wanted diagonals."""
        bounds, sizes = [], []
        for x, other in itertools.permutations(self._factors):
            met = other.diagonals(self.analysis.support(other)).offsets
            first, last = layout.offsets[0] - met[-1], layout.offsets[-1] - met[0]
            reaches = (first <= x.offsets) & (x.offsets <= last)
            needed = x.diagonals(self.analysis.support(x) & reaches).offsets
            if not (blocks := costs.narrow_blocks(x, needed)):
                return None
            bounds.append((needed[0], needed[-1], x.rows, x.columns))
            sizes.append(blocks.size)
        size, (lowest, *rest) = max(sizes), bounds[0]
        layouts = (
            Blocks.covering(size, lowest - lowest % size, *rest),
            Blocks.covering(size, *bounds[1]),
        )
        row, column = self._labels
        function = functools.partial(product_of_blocks, self.product, row, column, layouts, layout)
        return Term(function, list(map(self.analysis.packed, self._factors, layouts)), self.m.atom)

    def _with_a_band(self, layout: Any, is_on_the_right: bool) -> Term:
        """Adds up the products of each diagonal of the narrow factor with the other's."""
        wanted = self.m.diagonals(self.analysis.support(self.m) & self.m.support_of(layout.offsets))
        left, right = self._factors
        if is_on_the_right:
            left, right, wanted = right.transposed(), left.transposed(), wanted.transposed()
        first = left.diagonals(self.analysis.support(left))
        needed = right.support_of(np.subtract.outer(wanted.offsets, first.offsets).ravel())
        second = right.diagonals(needed & self.analysis.support(right))
        *sides, batch = self.product.batches(*self._labels)
        labels = [[*x, -2, -1] for x in (sides[::-1] if is_on_the_right else sides)]

        def multiplied(a: jax.Array, b: jax.Array) -> jax.Array:
            a, b, pairs = cleaned(a, first), cleaned(b, second), []
            if len(first.offsets) > 1:
                # XLA would compute each factor again for each diagonal of the other.
                a, b = lax.optimization_barrier((a, b))
            for d, k in enumerate(first.offsets):
                moved = dataclasses.replace(second, offsets=tuple(n - k for n in wanted.offsets))
                pairs.append(
                    (a[..., d : d + 1, :], shifted(repacked(b, second, moved), -1, k, first.rows))
                )
            total = self.product.by_elements(pairs, *labels, [*batch, -2, -1])
            return repacked(total, wanted, layout, is_on_the_right)

        operands = [self.analysis.packed(left, first), self.analysis.packed(right, second)]
        return Term(multiplied, operands, self.m.atom)
