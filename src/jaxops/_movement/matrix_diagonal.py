"""Implements `matrix_diag`, `matrix_diag_part` and `matrix_set_diag`, as tf.linalg defines them."""

import cmath
import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters import ad
from jax.typing import ArrayLike

from jaxops._core.arguments import (
    Implementation,
    as_array,
    as_integer,
    as_integers,
    as_size,
    check_choice,
    check_implementation,
)
from jaxops._core.operation import Operation, Result, leading_axes_kept
from jaxops._core.sharding import require_unsharded
from jaxops._movement.diagonal_band import Band, pack_diagonals, set_diagonals, unpack_diagonals

Align = Literal["RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT", "RIGHT_RIGHT"]


def matrix_diag(
    diagonal: ArrayLike,
    k: int | Sequence[int] = 0,
    num_rows: int | None = None,
    num_cols: int | None = None,
    padding_value: complex = 0,
    align: Align = "RIGHT_LEFT",
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """Builds matrices that have the given diagonals.

    Args:
        diagonal: shape ``[..., L]`` for one diagonal, or ``[..., hi - lo + 1, L]`` for several,
            the highest first. ``L`` is the length of the longest.
        k: the diagonal (column minus row), or a pair ``(lo, hi)`` for all from ``lo`` to ``hi``.
            Diagonals that lie outside the matrix are ignored.
        num_rows: the number of rows; by default the fewest that hold the diagonals.
        num_cols: the number of columns, with the same default. If neither is given, the matrices
            are square.
        padding_value: a static scalar for the entries off those diagonals.
        align: where the shorter superdiagonals (first word) and subdiagonals (second word) sit
            in their rows of ``diagonal``.
        implementation: ``"native"``, ``"xla"``, or None for the library's choice.

    Example:
        >>> jaxops.matrix_diag(jnp.array([[0, 7, 8], [1, 2, 3]]), k=(0, 1)).tolist()
        [[1, 7, 0], [0, 2, 8], [0, 0, 3]]
    """
    band = _as_band("matrix_diag", k, align)
    diagonal = as_array("matrix_diag", diagonal, "diagonal", min_rank=band.packed_rank)
    check_implementation("matrix_diag", implementation, diagonal)
    padding = _as_padding("matrix_diag", padding_value, diagonal.dtype)
    matrix = _matrix_shape(band, diagonal.shape[-1], num_rows, num_cols)
    if band.packed_rank == 2 and diagonal.shape[-2] != band.diagonals:
        raise ValueError(
            f"matrix_diag: k={k} needs {band.diagonals} diagonals on the second-last axis, got "
            f"shape {diagonal.shape}"
        )
    if diagonal.shape[-1] == 0:
        return _only_padding(diagonal, band, matrix, padding)
    inside = band.within(*matrix)
    packed = diagonal if inside == band else _drop_diagonals(diagonal, band, inside)
    if implementation is None and not _surely_fits(inside, *matrix):
        # The kernels need a band that fits, and a symbolic size may turn out too small.
        implementation = "xla"
    return _diag(packed, band=inside, matrix=matrix, padding=padding, implementation=implementation)


# The next two functions are jitted so that neither they nor their gradients copy constants from the
# host.
@functools.partial(jax.jit, static_argnums=(1, 2, 3))
def _only_padding(
    packed: jax.Array, band: Band, matrix: tuple[int, int], padding: bytes
) -> jax.Array:
    """Returns matrices that hold only the padding value, for diagonals of length zero.

    They are made by padding the empty input, so that the batch axes keep their sharding.
    """
    empty = packed if band.packed_rank == 2 else packed[..., None]
    shape = empty.shape[:-2] + matrix
    widths = [(0, new - old, 0) for old, new in zip(empty.shape, shape, strict=True)]
    return jax.lax.pad(empty, np.frombuffer(padding, packed.dtype)[0], widths)


@functools.partial(jax.jit, static_argnums=(1, 2))
def _drop_diagonals(packed: jax.Array, band: Band, kept: Band) -> jax.Array:
    require_unsharded("matrix_diag", [jax.typeof(packed)], [packed.ndim - 2])
    first = band.highest - kept.highest
    rows = jax.lax.slice_in_dim(packed, first, first + kept.diagonals, axis=-2)
    return rows if kept.packed_rank == 2 else rows.squeeze(-2)


def matrix_diag_part(
    x: ArrayLike,
    k: int | Sequence[int] = 0,
    padding_value: complex = 0,
    align: Align = "RIGHT_LEFT",
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """Returns diagonals of each matrix, packed as `matrix_diag` takes them.

    Args:
        x: matrices, of shape ``[..., M, N]``.
        k: the diagonal (column minus row), or a pair ``(lo, hi)`` for all from ``lo`` to ``hi``.
        padding_value: a static scalar that fills out the shorter diagonals.
        align: where the shorter superdiagonals (first word) and subdiagonals (second word) sit.
        implementation: ``"native"``, ``"xla"``, or None for the library's choice.

    Example:
        >>> jaxops.matrix_diag_part(jnp.array([[1, 2], [3, 4]]), k=(-1, 1)).tolist()
        [[0, 2], [1, 4], [3, 0]]
    """
    x = as_array("matrix_diag_part", x, min_rank=2)
    check_implementation("matrix_diag_part", implementation, x)
    band = _as_band("matrix_diag_part", k, align)
    _check_band_fits("matrix_diag_part", band, *x.shape[-2:])
    padding = _as_padding("matrix_diag_part", padding_value, x.dtype)
    return _diag_part(x, band=band, padding=padding, implementation=implementation)


def matrix_set_diag(
    x: ArrayLike,
    diagonal: ArrayLike,
    k: int | Sequence[int] = 0,
    align: Align = "RIGHT_LEFT",
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """Returns ``x`` with some diagonals replaced.

    Args:
        x: matrices, of shape ``[..., M, N]``.
        diagonal: the new values, in the shape that `matrix_diag_part` returns. Its dtype must be
            that of ``x``, or promote to it.
        k: the diagonal (column minus row), or a pair ``(lo, hi)`` for all from ``lo`` to ``hi``.
        align: where the shorter superdiagonals (first word) and subdiagonals (second word) sit.
        implementation: ``"native"``, ``"xla"``, or None for the library's choice.

    Example:
        >>> jaxops.matrix_set_diag(jnp.ones((2, 3), "int32"), jnp.array([7, 8]), k=1).tolist()
        [[1, 7, 1], [1, 1, 8]]
    """
    x = as_array("matrix_set_diag", x, min_rank=2)
    diagonal = as_array("matrix_set_diag", diagonal, "diagonal")
    check_implementation("matrix_set_diag", implementation, x)
    band = _as_band("matrix_set_diag", k, align)
    _check_band_fits("matrix_set_diag", band, *x.shape[-2:])
    expected = x.shape[:-2] + band.packed_shape(*x.shape[-2:])
    if diagonal.shape != expected:
        raise ValueError(
            f"matrix_set_diag: for x of shape {x.shape} and k={k}, diagonal must have shape "
            f"{expected}, got {diagonal.shape}"
        )
    if diagonal.dtype != x.dtype:
        if jnp.result_type(x.dtype, diagonal) != x.dtype:
            raise TypeError(
                f"matrix_set_diag: diagonal must have a dtype that promotes to {x.dtype}, that of "
                f"x, got {diagonal.dtype}"
            )
        diagonal = diagonal.astype(x.dtype)
    return _set_diag(x, diagonal, band=band, implementation=implementation)


def _as_band(operation: str, k: Any, align: Align) -> Band:
    check_choice(operation, align, "align", get_args(Align))
    is_pair = isinstance(k, Sequence) or np.ndim(k) > 0
    ends = as_integers(operation, k, "k") if is_pair else (as_integer(operation, k, "k"),)
    if len(ends) not in (1, 2) or ends[0] > ends[-1]:
        raise ValueError(f"{operation}: k must be an integer or a pair with lo <= hi, got {k}")
    return Band(ends[0], ends[-1], align.startswith("RIGHT"), align.endswith("RIGHT"))


def _surely_less(first: Any, second: Any) -> bool:
    """Returns ``first < second``, or False if symbolic sizes leave that open until run time."""
    try:
        return first < second
    except jax.errors.InconclusiveDimensionOperation:
        return False


def _surely_fits(band: Band, rows: int, columns: int) -> bool:
    return _surely_less(-rows, band.lowest) and _surely_less(band.highest, columns)


def _check_band_fits(operation: str, band: Band, rows: int, columns: int) -> None:
    for diagonal in (band.lowest, band.highest):
        if diagonal != 0 and _surely_less(columns if diagonal > 0 else rows, abs(diagonal) + 1):
            raise ValueError(
                f"{operation}: k must lie in ({-rows}, {columns}) for a {rows} x {columns} "
                f"matrix, got {diagonal}"
            )


def _as_padding(operation: str, value: Any, dtype: np.dtype) -> bytes:
    """Checks that `dtype` holds the padding value, and returns the value's bytes.

    Bytes make a sound cache key, where NaN would not equal itself and -0.0 would equal 0.0.
    """
    error = f"{operation}: padding_value must be a static scalar that {dtype} holds, got {value!r}"
    if isinstance(value, jax.core.Tracer | str | bytes) or value is None or np.ndim(value) != 0:
        raise TypeError(error)
    if np.iscomplexobj(value) and dtype.kind != "c":
        raise TypeError(error)
    try:
        with np.errstate(invalid="ignore", over="ignore"):
            scalar = np.asarray(value).astype(dtype)
    except (TypeError, OverflowError):
        raise TypeError(error) from None
    if jnp.issubdtype(dtype, jnp.inexact):
        # A value may be rounded, but must not overflow. Nor may it be an infinity that a small
        # float type lacks.
        held, given = complex(scalar.item()), complex(value)
        holds = all(test(held) == test(given) for test in (cmath.isnan, cmath.isinf))
    else:
        holds = scalar.item() == value
    if not holds:
        raise ValueError(error)
    return scalar.tobytes()


def _matrix_shape(band: Band, longest: int, num_rows: Any, num_cols: Any) -> tuple[int, int]:
    fewest = (longest - min(band.highest, 0), longest + max(band.lowest, 0))
    if num_rows is None and num_cols is None:
        return jax.core.max_dim(*fewest), jax.core.max_dim(*fewest)
    rows = fewest[0] if num_rows is None else as_size("matrix_diag", num_rows, "num_rows")
    columns = fewest[1] if num_cols is None else as_size("matrix_diag", num_cols, "num_cols")
    if band.longest(rows, columns) != longest:
        raise ValueError(
            f"matrix_diag: diagonals of length {longest} need at least {fewest[0]} rows and "
            f"{fewest[1]} columns, and exactly that many of one of them, got {rows} x {columns}"
        )
    return rows, columns


def _diag_shape(packed: Any, *, band: Band, matrix: tuple[int, int], padding: bytes) -> Result:
    return leading_axes_kept(packed, packed.ndim - band.packed_rank, matrix)


def _diag_part_shape(x: Any, *, band: Band, padding: bytes) -> Result:
    return leading_axes_kept(x, x.ndim - 2, band.packed_shape(*x.shape[-2:]))


def _set_diag_shape(x: Any, packed: Any, *, band: Band) -> Result:
    return leading_axes_kept(x, x.ndim - 2, x.shape[-2:])


def _attributes(band: Band, padding: bytes | None = None, matrix: Any = None) -> dict[str, Any]:
    fill = {} if padding is None else {"padding": np.frombuffer(padding, np.uint8)}
    return {"band": np.array(band, np.int64), **fill}


def _define_padded(operation: Operation, transpose: Callable[..., jax.Array]) -> None:
    """Defines the derivatives of an operation that is affine because it pads with a constant.

    The tangent is the same operation with a padding of zero.
    """

    def transpose_if_linear(cotangent: jax.Array, x: Any, **params: Any) -> jax.Array:
        if (value := np.frombuffer(params["padding"], x.dtype)[0]) != 0:
            raise ValueError(
                f"{operation.label()}: only with padding_value=0 is it linear and so has a "
                f"transpose, got {value}"
            )
        return transpose(cotangent, x, **params)

    operation.define_linear(
        transpose_if_linear, lambda padding, **params: {"padding": bytes(len(padding)), **params}
    )


def _set_diag_tangent(
    primals: Sequence[jax.Array], tangents: Sequence[Any], **params: Any
) -> jax.Array:
    x = primals[0]
    if isinstance(tangents[0], ad.Zero):
        return _diag(tangents[1], matrix=x.shape[-2:], padding=bytes(x.dtype.itemsize), **params)
    packed = _zeros_like(primals[1]) if isinstance(tangents[1], ad.Zero) else tangents[1]
    return _set_diag(tangents[0], packed, **params)


def _set_diag_transpose(cotangent: jax.Array, x: Any, packed: Any, **params: Any) -> list[Any]:
    on_band = _diag_part(cotangent, padding=bytes(cotangent.dtype.itemsize), **params)
    return [
        _set_diag(cotangent, _zeros_like(on_band), **params) if ad.is_undefined_primal(x) else None,
        on_band if ad.is_undefined_primal(packed) else None,
    ]


# `zeros_like` is jitted because an eager gradient would otherwise copy the zero from the host. Its
# unused argument is kept, since that says on which devices the result belongs.
_zeros_like = jax.jit(jnp.zeros_like, keep_unused=True)

_diag = Operation("matrix_diag", shape=_diag_shape, xla=unpack_diagonals, attributes=_attributes)
_diag_part = Operation(
    "matrix_diag_part", shape=_diag_part_shape, xla=pack_diagonals, attributes=_attributes
)
_set_diag = Operation(
    "matrix_set_diag", shape=_set_diag_shape, xla=set_diagonals, attributes=_attributes
)

_define_padded(_diag, lambda cotangent, x, matrix, **params: _diag_part(cotangent, **params))
_define_padded(
    _diag_part, lambda cotangent, x, **params: _diag(cotangent, matrix=x.shape[-2:], **params)
)
_set_diag.define_derivatives(_set_diag_tangent, _set_diag_transpose)
