"""The rules of the operations that make a matrix: its support, and how to compute a part of it."""

import dataclasses
import functools
import itertools
from typing import TYPE_CHECKING, Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Var

from jaxops._compiler.bands import elementwise, entries
from jaxops._compiler.bands.layouts import (
    Diagonals,
    cleaned,
    repacked,
    shifted,
    where,
)
from jaxops._compiler.bands.matrix import Matrix, Support, Term
from jaxops._compiler.bands.views import with_batch_of

if TYPE_CHECKING:
    from jaxops._compiler.bands.analysis import Analysis


@dataclasses.dataclass
class Source:
    analysis: "Analysis"
    eqn: Any
    m: Matrix
    takes_blocks: ClassVar[bool] = True  # If not, it computes only diagonals.

    def support(self, fill: float) -> Support:
        return self.m.everywhere() if fill else self.nonzeros()

    def nonzeros(self) -> Support:
        return self.m.everywhere()

    def packed(self, layout: Any) -> Term | None:
        """Returns None if the part is best gathered from the whole matrix."""
        raise NotImplementedError


class Iota(Source):
    def packed(self, layout: Any) -> Term:
        m, axis = self.m, self.eqn.params["dimension"]
        shape, dtype = (*m.batch, *layout.shape), m.atom.aval.dtype
        if axis not in m.axes:
            return Term(lambda: lax.broadcasted_iota(dtype, shape, m.batch_axes.index(axis)))
        return Term(
            lambda: jnp.broadcast_to(layout.indices()[m.axes.index(axis)].astype(dtype), shape)
        )


@dataclasses.dataclass
class Constant(Source):
    """A constant of NumPy's. Its rows and columns are the last axes of `value`."""

    value: np.ndarray
    takes_blocks = False

    def nonzeros(self) -> Support:
        rows, columns = np.nonzero((self.value != 0).reshape(-1, *self.value.shape[-2:]).any(0))
        return self.m.support_of(columns - rows)

    def packed(self, layout: Diagonals) -> Term:
        rows = np.arange(layout.rows)
        columns = (rows + np.array(layout.offsets)[:, None]).clip(0, layout.columns - 1)
        return Term(lambda: jnp.asarray(self.value[..., rows, columns]))


@dataclasses.dataclass
class View(Source):
    inner: Matrix

    def support(self, fill: float) -> Support:
        return self.analysis.support(self.inner, fill)

    def packed(self, layout: Any) -> Term | None:
        # XLA folds a transpose into a product only if nothing else reads that product.
        if isinstance(self.inner.atom, Var) and self.inner.atom in self.analysis.dense:
            return None
        function = functools.partial(with_batch_of, self.eqn, self.m, self.inner)
        return Term(function, [self.analysis.packed(self.inner, layout)])


class Elementwise(Source):
    def support(self, fill: float) -> Support:
        return elementwise.support_of(self.analysis, self.eqn, self.m, fill)

    def packed(self, layout: Any) -> Term:
        shape = (*self.m.batch, *layout.shape)

        def apply(*operands: jax.Array) -> jax.Array:
            whole = (jnp.broadcast_to(x, shape) for x in operands)
            return self.eqn.primitive.bind(*whole, **self.eqn.params)

        return Term(apply, [self.analysis.packed(self.m.at(x), layout) for x in self.eqn.invars])


class BatchSum(Source):
    @functools.cached_property
    def _inner(self) -> Matrix:
        (x,) = self.eqn.invars
        kept = [axis for axis in range(x.aval.ndim) if axis not in self.eqn.params["axes"]]
        return Matrix.of(x, *(kept[axis] for axis in self.m.axes))

    def nonzeros(self) -> Support:
        return self.analysis.support(self._inner)

    def packed(self, layout: Any) -> Term:
        axes = [self._inner.batch_axes.index(axis) for axis in self.eqn.params["axes"]]
        return Term(lambda x: lax.reduce_sum(x, axes), [self.analysis.packed(self._inner, layout)])


@dataclasses.dataclass
class Masked(Source):
    """jaxops' band part or triangle, which keeps the diagonals from `lowest` to `highest`."""

    lowest: int
    highest: int

    def nonzeros(self) -> Support:
        is_kept = (self.lowest <= self.m.offsets) & (self.m.offsets <= self.highest)
        return is_kept & self.analysis.support(self.m.at(self.eqn.invars[0]))

    def packed(self, layout: Any) -> Term:
        def masked(x: jax.Array) -> jax.Array:
            row, column = layout.indices()
            return where((self.lowest <= column - row) & (column - row <= self.highest), x)

        return Term(masked, [self.analysis.packed(self.m.at(self.eqn.invars[0]), layout)])


@dataclasses.dataclass
class Unpacked(Source):
    """Packed diagonals or blocks, in a matrix of zeros or in `base`. They are of its last axes."""

    layout: Any
    given: Term
    base: Any = None

    @property
    def _transposes(self) -> bool:
        return self.m.row > self.m.column

    @property
    def _own(self) -> Support:
        return self.m.support_of(np.array(self.layout.offsets) * (-1 if self._transposes else 1))

    def nonzeros(self) -> Support:
        return self._own | (self.base is not None and self.analysis.support(self.m.at(self.base)))

    def packed(self, layout: Any) -> Term:
        own = Term(lambda x: repacked(x, self.layout, layout, self._transposes), [self.given])
        if self.base is None:
            return own
        lowest, *_, highest = self.m.offsets[self._own].tolist() * 2

        def chosen(own: jax.Array, base: jax.Array) -> jax.Array:
            row, column = layout.indices()
            return jnp.where((lowest <= column - row) & (column - row <= highest), own, base)

        return Term(chosen, [own, self.analysis.packed(self.m.at(self.base), layout)])


@dataclasses.dataclass
class Scattered(Source):
    """A scatter at constant indices. `base` is None if it writes into zeros."""

    entries: entries.Entries
    base: Matrix | None
    takes_blocks = False

    def nonzeros(self) -> Support:
        updates, offsets = self.eqn.invars[2], self.entries.columns - self.entries.rows
        if self.eqn.primitive is lax.scatter_mul_p or self.analysis.masks.uniform(updates) == 0:
            offsets = offsets[:0]
        else:
            # A boundary condition often sets a whole row, most of it to zero.
            is_set = np.array(True)
            for axis in self.entries.value_axes:
                is_set = np.logical_and.outer(is_set, self.analysis.line_support(updates, axis))
            offsets = offsets[is_set.ravel()]
        own = self.m.support_of(offsets)
        return own | self.analysis.support(self.base) if self.base else own

    def packed(self, layout: Diagonals) -> Term:
        zeros = Term(lambda: jnp.zeros((*self.m.batch, *layout.shape), self.m.atom.aval.dtype))
        write = functools.partial(entries.written, self.entries, self.eqn.primitive, layout)
        base = self.analysis.packed(self.base, layout) if self.base else zeros
        updates = self.eqn.invars[2]
        if self.analysis.masks.uniform(updates) == 0:
            return Term(lambda x: write(x, jnp.zeros(updates.aval.shape, x.dtype)), [base])
        return Term(write, [base, updates])


@dataclasses.dataclass
class Placed(Source):
    """Matrices in one of zeros, each with the row and the column at which it begins."""

    parts: list[tuple[Matrix, int, int]]
    takes_blocks = False

    def nonzeros(self) -> Support:
        moved = (x.offsets[self.analysis.support(x)] + j - i for x, i, j in self.parts)
        return self.m.support_of(np.concatenate(list(moved)))

    def packed(self, layout: Diagonals) -> Term:
        def placed(x: Matrix, i: int, j: int) -> Term:
            inner = Diagonals(tuple(k - j + i for k in layout.offsets), x.rows, x.columns)
            return Term(
                lambda y: shifted(cleaned(y, inner), -1, -i, layout.rows),
                [self.analysis.packed(x, inner)],
            )

        return Term(
            lambda *xs: functools.reduce(jnp.add, xs), list(itertools.starmap(placed, self.parts))
        )


@dataclasses.dataclass
class Overwritten(Placed):
    """The first part, with the second in place of one of its blocks."""

    def packed(self, layout: Diagonals) -> Term:
        (base, _, _), (block, i, j) = self.parts

        def chosen(old: jax.Array, new: jax.Array) -> jax.Array:
            row, column = layout.indices()
            is_new = (row >= i) & (row < i + block.rows)
            return jnp.where(is_new & (column >= j) & (column < j + block.columns), new, old)

        alone = Placed(self.analysis, self.eqn, self.m, self.parts[1:])
        return Term(chosen, [self.analysis.packed(base, layout), alone.packed(layout)])
