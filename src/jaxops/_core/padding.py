"""Pads an array with zeros along one axis."""

import jax
import numpy as np
from jax import lax


def padded(x: jax.Array, axis: int, before: int, size: int) -> jax.Array:
    """Returns `x` with `before` zeros in front along `axis`, and padded or cropped to `size`.

    A negative `before` crops the front.
    """
    widths = [(0, 0, 0)] * x.ndim
    widths[axis] = (before, size - before - x.shape[axis], 0)
    return lax.pad(x, np.zeros((), x.dtype), widths)
