"""Keeps the XLA lowerings of data movement bit-exact."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax


def on_bits(move: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    """Wraps `move` so that it handles floats of 8 or 16 bits as unsigned integers.

    XLA would widen such floats, which changes the bits of their NaNs.
    """

    @functools.wraps(move)
    def wrapped(*operands: jax.Array, **params: Any) -> jax.Array:
        dtype = operands[0].dtype
        bits = jax.dtypes.itemsize_bits(dtype) if jnp.issubdtype(dtype, jnp.floating) else 0
        if bits not in (8, 16):
            return move(*operands, **params)
        integer = jnp.dtype(f"uint{bits}")
        operands = tuple(
            lax.bitcast_convert_type(x, integer) if x.dtype == dtype else x for x in operands
        )
        return lax.bitcast_convert_type(move(*operands, **params), dtype)

    return wrapped
