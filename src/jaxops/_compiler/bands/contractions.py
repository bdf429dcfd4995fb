"""Matrix products as labelled axes, and the parts of them that a packed band takes."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import JaxprEqn

from jaxops._compiler.bands.layouts import Blocks, Diagonals, Layout, cleaned, repacked, shifted
from jaxops._core import versions

Labels = Sequence[int]
# The labels of the axis of blocks, and of the squares in a block. `einsum` takes none after these.
_BLOCK, _SQUARE = 51, 50


class Contraction(NamedTuple):
    """A `dot_general`, with a label for each axis of its operands and of its result."""

    operands: tuple[Labels, Labels]
    result: Labels
    sizes: dict[int, int]  # The size of the axis that each label names.
    eqn: JaxprEqn

    @classmethod
    def of(cls, eqn: JaxprEqn) -> "Contraction | None":
        # An algorithm names the roundings that its product must have.
        if eqn.primitive is not lax.dot_general_p or not isinstance(
            eqn.params["precision"], tuple | None
        ):
            return None
        if not jnp.issubdtype(eqn.outvars[0].aval.dtype, jnp.number):
            return None
        (left_sums, right_sums), (left_batch, right_batch) = eqn.params["dimension_numbers"]
        rank, other_rank = (x.aval.ndim for x in eqn.invars)
        shared = dict(zip((*right_sums, *right_batch), (*left_sums, *left_batch), strict=True))
        right = [int(shared.get(axis, rank + axis)) for axis in range(other_rank)]
        free = [label for label in range(rank) if label not in right]
        free += [label for label in right if label >= rank]
        shapes = (size for x in eqn.invars for size in x.aval.shape)
        sizes = dict(zip((*range(rank), *right), shapes, strict=True))
        return cls((range(rank), right), [*map(int, left_batch), *free], sizes, eqn)

    @property
    def summed(self) -> list[int]:
        return [label for label in self.operands[0] if label not in self.result]

    @property
    def inner(self) -> int | None:
        """The longest summed axis. The gradient of a factor that a batch shares sums that too."""
        return max(self.summed, key=self.sizes.__getitem__, default=None)

    @property
    def dtype(self) -> Any:
        return self.eqn.outvars[0].aval.dtype

    def free(self, side: int) -> list[int]:
        return [label for label in self.operands[side] if label not in self.operands[1 - side]]

    def batches(self, row: int, column: int) -> list[list[int]]:
        """Returns the other labels of the operand with the rows, the other one, and the result."""
        sides = self.operands if row in self.operands[0] else self.operands[::-1]
        own = row, self.inner, column
        return [[label for label in x if label not in own] for x in (*sides, self.result)]

    def by_elements(
        self, pairs: Sequence[tuple[jax.Array, jax.Array]], *labels: Labels
    ) -> jax.Array:
        """Sums the products of some pairs of arrays, given their labels and the result's."""
        *given, wanted = labels
        every = list(dict.fromkeys((*wanted, *given[0], *given[1])))
        # The axes stay in the order of the larger array, so that XLA's loop reads that in order.
        larger = max(zip(pairs[0], given, strict=True), key=lambda pair: pair[0].size)[1]
        every = [*(k for k in every if k not in larger), *larger]
        is_narrow = jnp.issubdtype(self.dtype, jnp.floating) and self.dtype.itemsize < 4
        wide = jnp.float32 if is_narrow else self.dtype
        products = (
            aligned(a.astype(wide), given[0], every) * aligned(b.astype(wide), given[1], every)
            for a, b in pairs
        )
        sums = [axis for axis, label in enumerate(every) if label not in wanted]
        total = functools.reduce(jnp.add, products).sum(sums, dtype=wide).astype(self.dtype)
        return aligned(total, [label for label in every if label in wanted], wanted)

    def by_product(self, a: jax.Array, b: jax.Array, *labels: Labels) -> jax.Array:
        """Contracts two arrays by XLA's own matrix product, as precisely as the equation does."""
        options = {"precision": self.eqn.params["precision"], "preferred_element_type": self.dtype}
        return jnp.einsum(a, labels[0], b, labels[1], labels[2], **options)


def aligned(x: jax.Array, labels: Labels, wanted: Labels) -> jax.Array:
    """Puts the axes in the wanted order, with an axis of size 1 for each label that `x` lacks."""
    x = x.transpose([labels.index(label) for label in wanted if label in labels])
    return lax.expand_dims(x, [axis for axis, label in enumerate(wanted) if label not in labels])


def _replaced(labels: Labels, old: int, *new: int) -> list[int]:
    return [y for x in labels for y in (new if x == old else (x,))]


def band_of_product(
    product: Contraction, row: int, column: int, layout: Layout, *operands: jax.Array
) -> jax.Array:
    """Returns the packed band of a product. `row` and `column` are free labels of its two sides."""
    side = 0 if row in product.operands[0] else 1
    (a, left), (b, right) = ((operands[i], product.operands[i]) for i in (side, 1 - side))
    batch = [label for label in product.result if label not in (row, column)]
    if isinstance(layout, Blocks):
        a, b = layout.split(a, left.index(row)), layout.windows(b, right.index(column))
        labels = _replaced(left, row, _BLOCK, row), _replaced(right, column, _BLOCK, column)
        return product.by_product(a, b, *labels, [*batch, _BLOCK, row, column])
    sides = left, _replaced(right, column, row)
    pairs = ((a, shifted(b, right.index(column), k, layout.rows)) for k in layout.offsets)
    return jnp.stack([product.by_elements([x], *sides, [*batch, row]) for x in pairs], -2)


def product_of_blocks(
    product: Contraction,
    row: int,
    column: int,
    layouts: Sequence[Blocks],
    layout: Layout,
    *packed: jax.Array,
) -> jax.Array:
    """Returns the packed product of two bands, the first of which has the rows.

    Their blocks have one size, and the first band's start at multiples of it. Each square of those
    thus meets exactly one block of the second band.
    """
    (first, second), summed = layouts, product.inner
    assert summed is not None
    a, b = map(cleaned, packed, layouts)
    size, count = first.size, first.width // first.size
    squares = a.reshape(*a.shape[:-1], count, size)
    met = jnp.stack(
        [shifted(b, -3, first.lowest // size + j, a.shape[-3]) for j in range(count)], -4
    )
    left, right, batch = product.batches(row, column)
    parts = product.by_product(
        squares,
        met,
        [*left, _BLOCK, row, _SQUARE, summed],
        [*right, _SQUARE, _BLOCK, summed, column],
        [*batch, _SQUARE, _BLOCK, row, column],
    )
    width = first.width + second.width - size
    terms = (shifted(parts[..., j, :, :, :], -1, -j * size, width) for j in range(count))
    own = Blocks(size, first.lowest + second.lowest, width, first.rows, second.columns)
    return repacked(functools.reduce(lax.add, terms), own, layout)


def times_band(
    product: Contraction,
    side: int,
    axes: tuple[int, int],
    layout: Layout,
    packed: jax.Array,
    x: jax.Array,
) -> jax.Array:
    """Returns a product whose operand on that side is packed. `x` is its other operand.

    One of the band's axes is summed and the other is free. With diagonals, its rows are free.
    """
    own, other = product.operands[side], product.operands[1 - side]
    row, column = (own[axis] for axis in axes)
    batch, packed = [k for k in own if k not in (row, column)], cleaned(packed, layout)
    if isinstance(layout, Diagonals):
        if len(layout.offsets) > 1:
            # XLA would compute `x` again for each diagonal, which multiplies up along a chain.
            x = lax.optimization_barrier(x)
        pairs = [
            (packed[..., d, :], shifted(x, other.index(column), k, layout.rows))
            for d, k in enumerate(layout.offsets)
        ]
        labels = [*batch, row], _replaced(other, column, row)
        if len(pairs) > 1 and not versions.barriers_stop_fusion():
            # XLA does not repeat a reduction either, but runs it more slowly than a sum of terms.
            pairs = [(jnp.stack([a for a, _ in pairs]), jnp.stack([b for _, b in pairs]))]
            labels = [_BLOCK, *labels[0]], [_BLOCK, *labels[1]]
        return product.by_elements(pairs, *labels, product.result)
    summed, free = (column, row) if column in other else (row, column)
    cut, join = (
        (layout.windows, layout.joined) if free == row else (layout.split, layout.overlapped)
    )
    blocks = product.by_product(
        packed,
        cut(x, other.index(summed)),
        [*batch, _BLOCK, row, column],
        _replaced(other, summed, _BLOCK, summed),
        _replaced(product.result, free, _BLOCK, free),
    )
    return join(blocks, product.result.index(free))
