"""Implements `tensor_diag` and `tensor_diag_part`.

Their primitives act on trailing axes, so that `vmap` can add leading ones.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxops._core.arguments import Implementation, as_array, check_implementation
from jaxops._core.operation import Operation, Result, leading_axes_kept
from jaxops._movement.bits import on_bits


def tensor_diag(x: ArrayLike, *, implementation: Implementation = None) -> jax.Array:
    """Builds the tensor of shape ``S + S`` that has ``x``, of shape ``S``, on its diagonal.

    Args:
        x: the diagonal, of rank 1 or more.
        implementation: ``"native"``, ``"xla"``, or None for the library's choice.

    Example:
        >>> jaxops.tensor_diag(jnp.array([1, 2])).tolist()
        [[1, 0], [0, 2]]
    """
    x = as_array("tensor_diag", x, min_rank=1)
    check_implementation("tensor_diag", implementation, x)
    return _diag(x, rank=x.ndim, implementation=implementation)


def tensor_diag_part(x: ArrayLike, *, implementation: Implementation = None) -> jax.Array:
    """Returns the diagonal, of shape ``S``, of a tensor of shape ``S + S``.

    Args:
        x: a tensor of even, positive rank, whose shape has two equal halves.
        implementation: ``"native"``, ``"xla"``, or None for the library's choice.

    Example:
        >>> jaxops.tensor_diag_part(jnp.array([[1, 2], [3, 4]])).tolist()
        [1, 4]
    """
    x = as_array("tensor_diag_part", x)
    check_implementation("tensor_diag_part", implementation, x)
    rank = x.ndim // 2
    if rank == 0 or x.shape[:rank] != x.shape[rank:]:
        raise ValueError(
            "tensor_diag_part: x must have an even, positive rank and a shape with equal halves, "
            f"got shape {x.shape}"
        )
    return _diag_part(x, rank=rank, implementation=implementation)


def _diag_shape(x: Any, *, rank: int) -> Result:
    return leading_axes_kept(x, x.ndim - rank, x.shape[-rank:] * 2)


def _diag_part_shape(x: Any, *, rank: int) -> Result:
    return leading_axes_kept(x, x.ndim - 2 * rank, x.shape[-rank:])


@on_bits
def _diag_xla(x: jax.Array, *, rank: int) -> jax.Array:
    side = math.prod(x.shape[-rank:])
    rows = x.reshape(*x.shape[:-rank], 1, side)
    on_diagonal = jnp.broadcast_to(jnp.eye(side, dtype=bool), (*x.shape[:-rank], side, side))
    return jnp.where(on_diagonal, rows, jnp.zeros((), x.dtype)).reshape(x.shape + x.shape[-rank:])


@on_bits
def _diag_part_xla(x: jax.Array, *, rank: int) -> jax.Array:
    side = math.prod(x.shape[-rank:])
    flat = x.reshape(*x.shape[: -2 * rank], side * side)
    return jax.lax.slice_in_dim(flat, 0, None, side + 1, axis=-1).reshape(x.shape[:-rank])


_diag = Operation("tensor_diag", shape=_diag_shape, xla=_diag_xla)
_diag_part = Operation("tensor_diag_part", shape=_diag_part_shape, xla=_diag_part_xla)

_diag.define_linear(lambda cotangent, x, **params: _diag_part(cotangent, **params))
_diag_part.define_linear(lambda cotangent, x, **params: _diag(cotangent, **params))
