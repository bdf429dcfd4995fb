"""Turns a window's name, or its values, into an array."""

import functools
import numbers
from typing import Any

import jax
import numpy as np

from jaxops._core.arguments import as_array


def is_named(window: Any) -> bool:
    """Returns whether SciPy must build the window, from a name or a Kaiser window's beta."""
    has_name = isinstance(window, tuple) and bool(window) and isinstance(window[0], str)
    return has_name or isinstance(window, str | numbers.Real)


def as_window(
    name: str, window: Any, size: int, dtype: np.dtype, *, shifted: bool = False
) -> jax.Array:
    """Returns the window as an array of `size` points.

    A named window is built in `dtype`, and if `shifted` is true has its peak at the start. An array
    is only checked.
    """
    if is_named(window):
        try:
            values = _named(_hashable(window), size)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name}: SciPy cannot make the window {window!r}: {error}") from None
        return jax.device_put((np.fft.fftshift(values) if shifted else values).astype(dtype))
    array = as_array(name, window, "window")
    if array.shape != (size,):
        raise ValueError(f"{name}: window must have shape ({size},), got {array.shape}")
    return array


def _hashable(window: Any) -> Any:
    if isinstance(window, jax.core.Tracer):
        raise TypeError("its parameters must be static")
    window = window.tolist() if isinstance(window, np.ndarray | jax.Array) else window
    return tuple(map(_hashable, window)) if isinstance(window, tuple | list) else window


@functools.lru_cache(maxsize=32)
def _named(window: Any, size: int) -> np.ndarray:
    # scipy.signal is imported here because that takes as long as importing JAX.
    from scipy.signal import get_window

    return get_window(window, size)
