"""The four-step algorithm: the transform of a long line as two transforms of short ones.

    transform the columns, multiply by twiddles, transpose, and transform the columns again

The operand and the result lie as matrices.py describes, and the result has as many columns as the
operand has rows.
"""

import dataclasses
import math
from collections.abc import Callable

import jax
import numpy as np
from jax import lax

from jaxops._compiler.frontend.importing import imported_function
from jaxops._compiler.ir import index_map
from jaxops._compiler.ir.building import reindexed, table_along
from jaxops._compiler.ir.nodes import AxisTransform, Node
from jaxops._compiler.ir.transforms import transformed
from jaxops._compiler.passes.long_lines.matrices import MatrixLayout
from jaxops._compiler.target import Target
from jaxops._fourier.fft import Kind


def four_step(
    node: AxisTransform, x: Node, layout: MatrixLayout, target: Target
) -> tuple[MatrixLayout, Node]:
    """Returns the layout and the matrix of the result. `x` is the operand in the given layout."""
    transform, axis, second = node.transform, layout.axis, layout.row_length
    (length,), kind = transform.lengths, transform.kind
    real, first = np.finfo(node.dtype).dtype, length // second

    def steps(function: Callable[..., jax.Array], x: Node, *tables: np.ndarray) -> Node:
        """Applies the function to `x` and to tables that run along its rows and columns in turn."""
        operands = [x, *(table_along(axis + i % 2, t, x.shape) for i, t in enumerate(tables))]
        return imported_function(function, operands, target)

    def along_columns(x: Node, size: int, kind: Kind, scale: float) -> Node:
        part = dataclasses.replace(
            transform,
            lengths=(size,),
            out_extents=(size // 2 + 1 if kind == Kind.REAL_TO_HALF else size,),
            kind=kind,
            real_output=kind == Kind.HALF_TO_REAL,
            scale=scale,
            interior_weight=1.0,
        )
        return transformed(x, part, node.eqn)

    def twiddled(z: jax.Array, row: jax.Array, column: jax.Array) -> jax.Array:
        # The product is exact, and the angle is most accurate within half a turn.
        product = row * column
        product -= length * lax.round(product * (1 / length), lax.RoundingMethod.TO_NEAREST_EVEN)
        angle = product * ((2 if transform.inverse else -2) * math.pi / length)
        return z * lax.exp(lax.complex(lax.full_like(angle, 0), angle))

    def mirrored(
        z: jax.Array, row_mark: jax.Array, column_mark: jax.Array, sign: jax.Array
    ) -> jax.Array:
        """Conjugates the lower rows, weighs the interior bins, and makes the others real."""
        is_end, weight = lax.eq(row_mark, column_mark), transform.interior_weight
        re, im = lax.real(z), lax.imag(z) * (sign * weight)
        return lax.complex(
            lax.select(is_end, re, re * weight), lax.select(is_end, lax.full_like(im, 0), im)
        )

    if kind == Kind.HALF_TO_REAL:
        x = steps(mirrored, x, *_mirror_tables(layout, real))
    x = along_columns(x, first, kind if kind == Kind.REAL_TO_HALF else Kind.COMPLEX, 1.0)
    x = steps(twiddled, x, *(np.arange(size, dtype=real) for size in x.shape[axis : axis + 2]))
    last_kind = kind if kind == Kind.HALF_TO_REAL else Kind.COMPLEX
    order = (*range(axis), axis + 1, axis, *range(axis + 2, x.ndim))
    x = reindexed(x, index_map.transposition(x.shape, order))
    x = along_columns(x, second, last_kind, transform.scale)
    if kind != Kind.REAL_TO_HALF:
        return MatrixLayout(axis, first), x
    layout = MatrixLayout(axis, first, length)
    return layout, steps(mirrored, x, *_mirror_tables(layout, real))


def _mirror_tables(layout: MatrixLayout, dtype: np.dtype) -> tuple[np.ndarray, ...]:
    """Returns marks for rows and columns, equal only at DC and Nyquist, and each row's sign."""
    (upper, columns), (lower, _) = layout.blocks(layout.half_of // 2 + 1)
    signs = np.repeat(np.array([1, -1], dtype), [upper.size, lower.size])
    row_marks, column_marks = np.full(len(signs), -1, dtype), np.arange(columns.size, dtype=dtype)
    row_marks[0] = 0
    if layout.half_of % 2 == 0:
        row, column = divmod(layout.half_of // 2, layout.row_length)
        row_marks[row] = column
    return row_marks, column_marks, signs
