"""Scales a few samples of each signal in place.

The scaling is a primitive only because `vmap` would otherwise turn the update into a scatter.
Before JAX 0.12, XLA's partitioner gets that scatter wrong if the samples are sharded.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.interpreters import ad

from jaxops._core.operation import Operation, leading_axes_kept
from jaxops._core.padding import padded


def _products(y: jax.Array, factors: jax.Array, start: int) -> jax.Array:
    return lax.slice_in_dim(y, start, start + factors.shape[-1], axis=-1) * factors


def _in_place(y: jax.Array, factors: jax.Array, *, start: int) -> jax.Array:
    # Without the barrier, XLA would copy the whole signal on a GPU.
    products = lax.optimization_barrier(_products(y, factors, start))
    return lax.dynamic_update_slice_in_dim(y, products, start, y.ndim - 1)


def _tangent(primals: Sequence[Any], tangents: Sequence[Any], **params: Any) -> jax.Array:
    (y, factors), (change, factor_change), start = primals, tangents, params["start"]
    if isinstance(factor_change, ad.Zero):
        return _scale(change, factors, **params)
    tangent = padded(_products(y, factor_change, start), -1, start, y.shape[-1])
    return tangent if isinstance(change, ad.Zero) else tangent + _scale(change, factors, **params)


_scale = Operation(
    "scale_samples",
    label="istft",
    shape=lambda y, factors, start: leading_axes_kept(y, y.ndim - 1, y.shape[-1:]),
    xla=_in_place,
)
_scale.define_derivatives(
    _tangent, lambda cotangent, y, factors, **params: [_scale(cotangent, factors, **params), None]
)


def scale_samples(y: jax.Array, factors: jax.Array, start: int) -> jax.Array:
    """Multiplies the samples from `start` on by a vector of real factors."""
    factors = jnp.broadcast_to(factors, (*y.shape[:-1], len(factors)))
    return _scale(y, factors, start=start, implementation="xla")
