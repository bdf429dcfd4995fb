"""Implements `tril` and `triu`, whose edge may lie on either side of the main diagonal."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from jaxops._core.arguments import Implementation, as_array, as_size, check_implementation
from jaxops._core.operation import Operation, leading_axes_kept
from jaxops._movement.bits import on_bits


def tril(x: ArrayLike, k: int = 0, *, implementation: Implementation = None) -> jax.Array:
    """Keeps the lower triangle of each matrix and sets the rest to +0, as `jax.numpy.tril` does.

    Args:
        x: matrices, of shape ``[..., M, N]``.
        k: the highest diagonal (column minus row) to keep; -1 gives the strict triangle.
        implementation: ``"native"``, ``"xla"``, or None for the library's choice.

    Example:
        >>> jaxops.tril(jnp.ones((3, 3), "int32"), -1).tolist()
        [[0, 0, 0], [1, 0, 0], [1, 1, 0]]
    """
    return _keep(x, k, True, implementation)


def triu(x: ArrayLike, k: int = 0, *, implementation: Implementation = None) -> jax.Array:
    """Keeps the upper triangle of each matrix and sets the rest to +0, as `jax.numpy.triu` does.

    Args:
        x: matrices, of shape ``[..., M, N]``.
        k: the lowest diagonal (column minus row) to keep; 1 gives the strict triangle.
        implementation: ``"native"``, ``"xla"``, or None for the library's choice.

    Example:
        >>> jaxops.triu(jnp.ones((2, 3), "int32"), 1).tolist()
        [[0, 1, 1], [0, 0, 1]]
    """
    return _keep(x, k, False, implementation)


def _label(*, diagonal: Any, is_lower: bool) -> str:
    return "tril" if is_lower else "triu"


def _keep(x: ArrayLike, k: Any, is_lower: bool, implementation: Implementation) -> jax.Array:
    name = _label(diagonal=k, is_lower=is_lower)
    x, k = as_array(name, x, min_rank=2), as_size(name, k, "k")
    check_implementation(name, implementation, x)
    if isinstance(k, int):
        # The clamped k is still far outside any matrix, and fits a 64-bit attribute.
        k = min(max(k, -(2**62)), 2**62)
    elif implementation == "native":
        raise TypeError(f"{name}: implementation='native' needs a static k, got {k}")
    else:
        implementation = "xla"
    return _triangle(x, diagonal=k, is_lower=is_lower, implementation=implementation)


@on_bits
def _xla(x: jax.Array, *, diagonal: Any, is_lower: bool) -> jax.Array:
    rows, columns = matrix = x.shape[-2:]
    is_long = isinstance(rows + columns, int) and rows + columns >= 2**31
    index = jax.dtypes.canonicalize_dtype(np.int64 if is_long else np.int32)
    if isinstance(diagonal, int):
        diagonal = min(max(diagonal, np.iinfo(index).min), np.iinfo(index).max)
    diagonals = lax.broadcasted_iota(index, matrix, 1) - lax.broadcasted_iota(index, matrix, 0)
    kept = diagonals <= diagonal if is_lower else diagonals >= diagonal
    return jnp.where(jnp.broadcast_to(kept, x.shape), x, jnp.zeros((), x.dtype))


_triangle = Operation(
    "triangle",
    label=_label,
    shape=lambda x, **params: leading_axes_kept(x, x.ndim - 2, x.shape[-2:]),
    xla=_xla,
    attributes=lambda diagonal, is_lower: {"diagonal": np.int64(diagonal), "is_lower": is_lower},
)
_triangle.define_linear(lambda cotangent, x, **params: _triangle(cotangent, **params))
