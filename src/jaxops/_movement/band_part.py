"""Implements `band_part`, with static or traced bounds."""

import functools
import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from jaxops._core.arguments import Implementation, as_array, check_implementation
from jaxops._core.operation import Operation, Result, leading_axes_kept
from jaxops._movement.bits import on_bits


def band_part(
    x: ArrayLike,
    num_lower: int | jax.Array,
    num_upper: int | jax.Array,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """Keeps a central band of each matrix and sets the rest to +0.

    ``x[..., i, j]`` is kept where ``i - j <= num_lower`` and ``j - i <= num_upper``.

    Args:
        x: matrices, of shape ``[..., M, N]``.
        num_lower: how many subdiagonals to keep; all of them if negative. A JAX integer scalar,
            traced or not, can change without recompilation and can be mapped by ``vmap``.
            A symbolic size from `jax.export` works too.
        num_upper: how many superdiagonals to keep, in the same way.
        implementation: ``"native"``, ``"xla"``, or None for the library's choice.

    Example:
        >>> jaxops.band_part(jnp.ones((3, 3), "int32"), 1, 0).tolist()
        [[1, 0, 0], [1, 1, 0], [0, 1, 1]]
    """
    x = as_array("band_part", x, min_rank=2)
    check_implementation("band_part", implementation, x)
    lower, upper = _as_bound(num_lower, "num_lower"), _as_bound(num_upper, "num_upper")
    if isinstance(lower, int) and isinstance(upper, int):
        return _band_part(x, lower=lower, upper=upper, implementation=implementation)
    static = tuple(bound if isinstance(bound, int) else None for bound in (lower, upper))
    traced = [None if isinstance(bound, int) else bound for bound in (lower, upper)]
    return _dynamic_band_part(x, _pair_of_bounds(static, traced), implementation=implementation)


@functools.partial(jax.jit, static_argnums=0, inline=True)
def _pair_of_bounds(static: tuple[Any, Any], traced: list[Any]) -> jax.Array:
    """Returns the lower and the upper bound as one array.

    Each bound is in either `static` or `traced`, and is None in the other. The function is jitted
    so that no constant is copied from the host.
    """
    lower, upper = (_as_index(t if s is None else s) for s, t in zip(static, traced, strict=True))
    # Unlike `jnp.stack`, `where` accepts one bound that is sharded under vmap and one that is not.
    return jnp.where(lax.iota(np.int32, 2) == 0, lower, upper)


def _as_bound(bound: Any, name: str) -> int | jax.Array:
    if jax.export.is_symbolic_dim(bound):
        return jnp.asarray(bound)
    if not isinstance(bound, jax.Array):
        try:
            value = operator.index(bound)
        except TypeError:
            raise TypeError(f"band_part: {name} must be an integer, got {bound!r}") from None
        return value if 0 <= value < 2**63 else -1
    if bound.ndim != 0 or not jnp.issubdtype(bound.dtype, jnp.integer):
        raise TypeError(
            f"band_part: {name} must be an integer scalar, got dtype {bound.dtype} and shape "
            f"{bound.shape}"
        )
    return bound


def _as_index(bound: int | jax.Array) -> jax.Array:
    """Returns the bound as JAX's widest signed integer.

    A bound that is too large for that type becomes negative, which keeps its whole triangle.
    """
    dtype = jax.dtypes.canonicalize_dtype(np.int64)
    if isinstance(bound, int):
        return jnp.asarray(bound if bound <= np.iinfo(dtype).max else -1, dtype)
    return bound.astype(dtype)  # An unsigned bound that overflows turns negative, as it should.


def _shape(x: Any, *bounds: Any, **params: int) -> Result:
    return leading_axes_kept(x, x.ndim - 2, x.shape[-2:])


def _mask(x: jax.Array, lower: jax.Array, upper: jax.Array) -> jax.Array:
    row, column = (lax.broadcasted_iota(lower.dtype, x.shape, x.ndim - i) for i in (2, 1))
    kept = ((lower < 0) | (row - column <= lower)) & ((upper < 0) | (column - row <= upper))
    return jnp.where(kept, x, jnp.zeros((), x.dtype))


@on_bits
def _xla(x: jax.Array, *, lower: int, upper: int) -> jax.Array:
    return _mask(x, _as_index(lower), _as_index(upper))


@on_bits
def _dynamic_xla(x: jax.Array, bounds: jax.Array) -> jax.Array:
    bounds = jnp.expand_dims(bounds, range(bounds.ndim - 1, x.ndim))
    return _mask(x, bounds[..., 0], bounds[..., 1])


def _bounds_for_each_matrix(x: jax.Array, bounds: jax.Array, **params: Any) -> jax.Array:
    bounds = jnp.expand_dims(bounds, range(bounds.ndim - 1, x.ndim - 2))
    return _dynamic_band_part(x, jnp.broadcast_to(bounds, (*x.shape[:-2], 2)), **params)


_band_part = Operation(
    "band_part",
    shape=_shape,
    xla=_xla,
    attributes=lambda lower, upper: {"lower": np.int64(lower), "upper": np.int64(upper)},
)
# This operation's second operand holds a pair of bounds for each index of some leading axes of the
# matrices.
_dynamic_band_part = Operation(
    "dynamic_band_part",
    label="band_part",
    shape=_shape,
    xla=_dynamic_xla,
    expand=_bounds_for_each_matrix,
)

_band_part.define_linear(lambda cotangent, x, **params: _band_part(cotangent, **params))
_dynamic_band_part.define_linear(
    lambda cotangent, x, bounds, **params: _dynamic_band_part(cotangent, bounds, **params)
)
