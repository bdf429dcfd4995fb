"""Implements the chirp z-transform as a convolution, by Bluestein's algorithm."""

import cmath
import functools
import numbers
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from jaxops._core.arguments import Implementation, check_size
from jaxops._core.marks import fused
from jaxops._fourier.fast_length import next_fast_len
from jaxops._fourier.fft_arguments import inexact_dtype
from jaxops._fourier.fft_functions import fft, ifft
from jaxops._signal.spectral import as_lines, positive, times


def czt(
    x: ArrayLike,
    m: int | None = None,
    w: complex | None = None,
    a: complex = 1 + 0j,
    *,
    axis: int = -1,
    implementation: Implementation = None,
) -> jax.Array:
    """Returns the z-transform at the points ``a * w ** -k``, as `scipy.signal.czt` does.

    Off the unit circle, the chirps grow as ``abs(w) ** (k**2 / 2)`` and the error grows with them.
    Chirps that leave the range of the dtype raise a ValueError.

    Args:
        x: signals.
        m: the number of points; by default the length of a signal.
        w: the static ratio between points; by default they go once around the circle.
        a: the static first point.
        axis: the axis of time.
        implementation: ``"native"``, ``"xla"``, or None for the library's choice.

    Example:
        >>> jaxops.signal.czt(jnp.array([1.0, 1]), 3, w=2).real.round().tolist()
        [2.0, 3.0, 5.0]
    """
    x, axis = as_lines("czt", x, axis, implementation)
    size = positive("czt", x.shape[axis], "the length of x")
    count = size if m is None else positive("czt", m, "m")
    check_size("czt", (*x.shape[:axis], size + count, *x.shape[axis + 1 :]))
    dtype = np.result_type(inexact_dtype(x.dtype), np.complex64)
    chirps = _chirps(size, count, None if w is None else _point(w, "w"), _point(a, "a"), dtype)
    return _czt(x, *jax.device_put(chirps), axis, implementation)


def _point(value: Any, name: str) -> complex:
    is_concrete = isinstance(value, np.ndarray | jax.Array) and not isinstance(
        value, jax.core.Tracer
    )
    if not (isinstance(value, numbers.Complex) or (is_concrete and value.ndim == 0)):
        raise TypeError(f"czt: {name} must be a static number, got {value!r}")
    if not (point := complex(value)) or not cmath.isfinite(point):
        raise ValueError(f"czt: {name} must be finite and not zero, got {value}")
    return point


@functools.lru_cache(maxsize=8)
@np.errstate(all="ignore")
def _chirps(
    size: int, count: int, w: complex | None, a: complex, dtype: np.dtype
) -> tuple[np.ndarray, ...]:
    """Returns the factors that apply before, between and after the two FFTs.

    They follow from the identity 2 j k = j^2 + k^2 - (k - j)^2.
    """
    k = np.arange(max(size, count))
    exponents = (
        k * k % (2 * count) * (-1j * np.pi / count) if w is None else k * k * (cmath.log(w) / 2)
    )
    chirp, taps = np.exp(exponents), np.zeros(next_fast_len(size + count - 1), complex)
    taps[:count], taps[len(taps) - size + 1 :] = 1 / chirp[:count], 1 / chirp[size - 1 : 0 : -1]
    before = np.exp(exponents[:size] - k[:size] * cmath.log(a))
    factors = tuple(y.astype(dtype) for y in (before, np.fft.fft(taps), chirp[:count]))
    if not all(np.isfinite(y).all() for y in factors):
        raise ValueError(
            f"czt: with w={w} and a={a}, the chirps of {len(k)} points overflow {dtype}"
        )
    return factors


@functools.partial(jax.jit, static_argnums=(4, 5))
def _czt(
    x: jax.Array,
    before: jax.Array,
    between: jax.Array,
    after: jax.Array,
    axis: int,
    implementation: Implementation,
) -> jax.Array:
    def convolve(
        x: jax.Array, before: jax.Array, between: jax.Array, after: jax.Array
    ) -> jax.Array:
        bins = fft(
            times(x.astype(before.dtype), before, axis),
            len(between),
            axis,
            implementation=implementation,
        )
        y = ifft(times(bins, between, axis), axis=axis, implementation=implementation)
        return times(lax.slice_in_dim(y, 0, len(after), axis=axis), after, axis)

    return fused(convolve, x, before, between, after)
