"""The transform of a long line as two of short ones, with matrices.py's layout on both sides.

    transform the columns, multiply by twiddles, transpose, and transform the columns again

So the result has as many columns as the operand has rows.
"""

import dataclasses
import math
from collections.abc import Callable

import jax
import numpy as np
from jax import lax

from jaxops._fourier.fft import Kind
from jaxops._rewrite.fusion.device import Device
from jaxops._rewrite.fusion.matrices import Form, table_along, transposed
from jaxops._rewrite.fusion.nodes import AxisTransform, Fourier, Node, changed_at, plain_selections
from jaxops._rewrite.fusion.reading import read_function


def four_step(node: AxisTransform, x: Node, form: Form, device: Device) -> tuple[Form, Node]:
    """`x` is its operand in that form."""
    transform, axis = node.transform, form.axis
    (length,), kind = transform.lengths, transform.kind
    real, first, second = np.finfo(node.dtype).dtype, length // form.row_length, form.row_length

    def steps(function: Callable[..., jax.Array], x: Node, *tables: np.ndarray) -> Node:
        """The tables run along the rows and the columns in turn."""
        operands = [x, *(table_along(axis + i % 2, t, x.shape) for i, t in enumerate(tables))]
        return read_function(function, operands, device)

    def along_columns(x: Node, size: int, kind: Kind, scale: float) -> Node:
        extent = size // 2 + 1 if kind == Kind.REAL_TO_HALF else size
        part = dataclasses.replace(
            transform,
            lengths=(size,),
            out_extents=(extent,),
            kind=kind,
            real_output=kind == Kind.HALF_TO_REAL,
            scale=scale,
            interior_weight=1.0,
        )
        before, after = plain_selections(part, axis, x.shape[axis], extent)
        shape, dtype = changed_at(x.shape, axis, extent), np.dtype(part.result(x).dtype)
        return Fourier(shape, dtype, (x,), part, {axis: before}, {axis: after}, node.eqn)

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
        x = steps(mirrored, x, *_mirror_tables(form, real))
    x = along_columns(x, first, kind if kind == Kind.REAL_TO_HALF else Kind.COMPLEX, 1.0)
    x = steps(twiddled, x, *(np.arange(size, dtype=real) for size in x.shape[axis : axis + 2]))
    last_kind = kind if kind == Kind.HALF_TO_REAL else Kind.COMPLEX
    x = along_columns(transposed(x, axis), second, last_kind, transform.scale)
    if kind != Kind.REAL_TO_HALF:
        return Form(axis, first), x
    form = Form(axis, first, length)
    return form, steps(mirrored, x, *_mirror_tables(form, real))


def _mirror_tables(form: Form, dtype: np.dtype) -> tuple[np.ndarray, ...]:
    """Marks for rows and columns, which agree at DC and Nyquist alone, and a sign for each row."""
    upper, lower = form.grids(form.half_of // 2 + 1)
    signs = np.repeat(np.array([1, -1], dtype), [upper.rows, lower.rows])
    row_marks, column_marks = np.full(len(signs), -1, dtype), np.arange(upper.columns, dtype=dtype)
    row_marks[0] = 0
    if form.half_of % 2 == 0:
        row, column = divmod(form.half_of // 2, form.row_length)
        row_marks[row] = column
    return row_marks, column_marks, signs
