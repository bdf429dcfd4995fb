"""Implements `hilbert` and `resample`.

Each is a transform, a product and an inverse transform, which fuse into one kernel.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from jaxops._core.arguments import (
    IMPLEMENTATIONS,
    Implementation,
    as_array,
    as_axes,
    as_integer,
    check_choice,
)
from jaxops._core.marks import fused
from jaxops._core.padding import padded
from jaxops._core.sharding import require_unsharded
from jaxops._fourier.fft_arguments import inexact_dtype
from jaxops._fourier.fft_functions import fft, ifft, irfft, rfft
from jaxops._signal.windows import as_window

Domain = Literal["time", "freq"]


def as_lines(name: str, x: Any, axis: Any, implementation: Implementation) -> tuple[jax.Array, int]:
    """Checks the arguments that all functions along one axis take. Returns the array and axis."""
    x = as_array(name, x, min_rank=1)
    (axis,) = as_axes(name, [as_integer(name, axis, "axis")], x.ndim)
    if not isinstance(x.shape[axis], int):
        raise ValueError(f"{name}: axis {axis} must have a static length, got {x.shape[axis]}")
    check_choice(name, implementation, "implementation", IMPLEMENTATIONS)
    require_unsharded(name, [jax.typeof(x)], [axis])
    return x, axis


def positive(name: str, value: Any, what: str) -> int:
    if (number := as_integer(name, value, what)) < 1:
        raise ValueError(f"{name}: {what} must be positive, got {value}")
    return number


def times(x: jax.Array, factors: jax.Array, axis: int) -> jax.Array:
    """Multiplies each line of `x` along `axis` by `factors`, which has one entry per point."""
    return x * lax.expand_dims(factors.astype(x.dtype), [i for i in range(x.ndim) if i != axis])


def hilbert(
    x: ArrayLike,
    N: int | None = None,
    axis: int = -1,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """Returns the analytic signal, as `scipy.signal.hilbert` does.

    Args:
        x: real signals. The result's imaginary part is their Hilbert transform.
        N: the length that the signals are cropped or zero-padded to.
        axis: the axis of time.
        implementation: ``"native"``, ``"xla"``, or None for the library's choice.

    Example:
        >>> abs(jaxops.signal.hilbert(jnp.array([2.0, 0, -2, 0]))).tolist()
        [2.0, 2.0, 2.0, 2.0]
    """
    x, axis = as_lines("hilbert", x, axis, implementation)
    if x.dtype.kind == "c":
        raise ValueError(f"hilbert: x must be real, got dtype {x.dtype}")
    size = (
        positive("hilbert", x.shape[axis], "the length of x")
        if N is None
        else positive("hilbert", N, "N")
    )
    return _hilbert(x, size, axis, implementation)


@functools.partial(jax.jit, static_argnums=(1, 2, 3))
def _hilbert(x: jax.Array, size: int, axis: int, implementation: Implementation) -> jax.Array:
    def analytic(x: jax.Array) -> jax.Array:
        x = padded(x.astype(inexact_dtype(x.dtype)), axis, 0, size)
        bins = rfft(x, axis=axis, implementation=implementation)
        # After the multiplication by -i, the bins at DC and Nyquist are imaginary, so the inverse
        # transform drops them.
        rotated = lax.complex(bins.imag, -bins.real)
        return lax.complex(x, irfft(rotated, size, axis, implementation=implementation))

    return fused(analytic, x)


def resample(
    x: ArrayLike,
    num: int,
    t: ArrayLike | None = None,
    axis: int = 0,
    window: Any = None,
    domain: Domain = "time",
    *,
    implementation: Implementation = None,
) -> jax.Array | tuple[jax.Array, jax.Array]:
    """Resamples periodic signals through their spectra, as `scipy.signal.resample` does.

    Args:
        x: signals, or their spectra if ``domain`` is ``"freq"``.
        num: the number of samples in the result.
        t: the evenly spaced times of the samples. If ``t`` is given, the new times are returned
            too.
        axis: the axis of time.
        window: a taper for the spectrum: what `scipy.signal.get_window` takes, a function of
            `numpy.fft.fftfreq`'s frequencies, or an array of a weight for each of them.
        domain: ``"time"`` or ``"freq"``.
        implementation: ``"native"``, ``"xla"``, or None for the library's choice.

    Example:
        >>> jaxops.signal.resample(jnp.array([3.0, 1]), 4).tolist()
        [3.0, 2.0, 1.0, 2.0]
    """
    x, axis = as_lines("resample", x, axis, implementation)
    size, num = (
        positive("resample", x.shape[axis], "the length of x"),
        positive("resample", num, "num"),
    )
    check_choice("resample", domain, "domain", get_args(Domain))
    real = np.finfo(inexact_dtype(x.dtype)).dtype
    taper = window(np.fft.fftfreq(size)) if callable(window) else window
    tapers = [] if taper is None else [as_window("resample", taper, size, real, shifted=True)]
    y = _resample(x, tapers, num, axis, domain, implementation)
    return y if t is None else (y, _new_times(t, size / num, num))


def _new_times(t: Any, stretch: float, num: int) -> jax.Array:
    dtype = (times := as_array("resample", t, "t")).dtype
    if times.ndim != 1 or len(times) < 2:
        raise ValueError(
            f"resample: t must be a vector of two times or more, got shape {times.shape}"
        )
    # Times that are given on the host stay in float64, since rounding them to single precision
    # first would spoil their step.
    xp: Any = jnp if isinstance(t, jax.Array) else np
    dtype = dtype if dtype.kind == "f" else jnp.result_type(float)
    first, second = xp.asarray(t[:2]).astype(dtype if xp is jnp else float)
    return jnp.asarray(
        first + (second - first) * stretch * xp.arange(num, dtype=first.dtype), dtype
    )


@functools.partial(jax.jit, static_argnums=(2, 3, 4, 5))
def _resample(
    x: jax.Array,
    tapers: list[jax.Array],
    num: int,
    axis: int,
    domain: Domain,
    implementation: Implementation,
) -> jax.Array:
    size, dtype = x.shape[axis], inexact_dtype(x.dtype)
    half, is_even = min(size, num) // 2, min(size, num) % 2 == 0
    along: Callable[..., Any] = functools.partial(
        functools.partial, axis=axis, implementation=implementation
    )

    def weights(count: int, at_half: float, tapers: Sequence[jax.Array]) -> jax.Array:
        """Returns the factor of each bin: the change in length times any taper.

        If the shorter length is even, the bin at its Nyquist frequency is also multiplied by
        `at_half`, because resampling splits that bin in two or joins two bins into it.
        """
        scale = jnp.full(count, num / size, np.finfo(dtype).dtype)
        scale = jnp.where(jnp.arange(count) == half, at_half * scale, scale) if is_even else scale
        return tapers[0][:count] * scale.astype(tapers[0].dtype) if tapers else scale

    def of_real(x: jax.Array, factors: jax.Array) -> jax.Array:
        bins = lax.slice_in_dim(along(rfft)(x.astype(dtype)), 0, half + 1, axis=axis)
        return along(irfft)(times(bins, factors, axis), num)

    def of_complex(x: jax.Array, factors: jax.Array) -> jax.Array:
        x = x.astype(np.result_type(dtype, np.complex64))
        bins = times(along(fft)(x) if domain == "time" else x, factors, axis)

        def placed(first: int, end: int, start: int) -> jax.Array:
            return padded(lax.slice_in_dim(bins, first, end, axis=axis), axis, start, num)

        low = placed(0, half + 1, 0)
        return along(ifft)(low + placed(size - half, size, num - half) if half else low)

    real = np.finfo(dtype).dtype
    tapers = [
        y.astype(np.result_type(real, np.complex64) if y.dtype.kind == "c" else real)
        for y in tapers
    ]
    if domain == "freq" or dtype.kind == "c":
        return fused(of_complex, x, weights(size, 1 if num < size else 0.5, tapers))
    folded = [(y + jnp.roll(y[::-1], 1)) / 2 for y in tapers]
    return fused(
        of_real, x, weights(half + 1, 1 if num == size else 2 if num < size else 0.5, folded)
    )
