"""The Fourier transforms of `jaxops.fft`, whose docstring explains their arguments."""

from collections.abc import Sequence

import jax
from jax.typing import ArrayLike

from jaxops._core.arguments import Implementation
from jaxops._fourier.fft_arguments import (
    FFT,
    HFFT,
    IFFT,
    IHFFT,
    IRFFT,
    RFFT,
    along_axes,
    along_axis,
    along_two_axes,
)


def fft(
    a: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """Returns the discrete Fourier transform along one axis.

    Example:
        >>> jaxops.fft.fft(jnp.array([1.0, 1.0])).real.tolist()
        [2.0, 0.0]
    """
    return along_axis("fft", FFT, a, n, axis, norm, implementation)


def ifft(
    a: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """Returns the inverse of `fft`."""
    return along_axis("ifft", IFFT, a, n, axis, norm, implementation)


def rfft(
    a: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """Returns the half spectrum of real input along one axis.

    Example:
        >>> jaxops.fft.rfft(jnp.ones((4, 10))).shape
        (4, 6)
    """
    return along_axis("rfft", RFFT, a, n, axis, norm, implementation)


def irfft(
    a: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """Returns the inverse of `rfft`.

    Example:
        >>> jaxops.fft.irfft(jnp.array([4, 2j]), n=4).tolist()
        [1.0, 0.0, 1.0, 2.0]
    """
    return along_axis("irfft", IRFFT, a, n, axis, norm, implementation)


def hfft(
    a: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """Returns the real spectrum of a Hermitian signal, given the first half of that signal."""
    return along_axis("hfft", HFFT, a, n, axis, norm, implementation)


def ihfft(
    a: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """Returns the inverse of `hfft`."""
    return along_axis("ihfft", IHFFT, a, n, axis, norm, implementation)


def fft2(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] = (-2, -1),
    norm: str | None = None,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """Returns the discrete Fourier transform along two axes."""
    return along_two_axes("fft2", FFT, a, s, axes, norm, implementation)


def ifft2(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] = (-2, -1),
    norm: str | None = None,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """Returns the inverse of `fft2`."""
    return along_two_axes("ifft2", IFFT, a, s, axes, norm, implementation)


def rfft2(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] = (-2, -1),
    norm: str | None = None,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """Returns the half spectrum of real input along two axes.

    Example:
        >>> jaxops.fft.rfft2(jnp.ones((8, 32, 32, 3)), axes=(1, 2)).shape
        (8, 32, 17, 3)
    """
    return along_two_axes("rfft2", RFFT, a, s, axes, norm, implementation)


def irfft2(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] = (-2, -1),
    norm: str | None = None,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """Returns the inverse of `rfft2`."""
    return along_two_axes("irfft2", IRFFT, a, s, axes, norm, implementation)


def fftn(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = None,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """Returns the discrete Fourier transform along any axes, by default all."""
    return along_axes("fftn", FFT, a, s, axes, norm, implementation)


def ifftn(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = None,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """Returns the inverse of `fftn`."""
    return along_axes("ifftn", IFFT, a, s, axes, norm, implementation)


def rfftn(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = None,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """Returns the half spectrum of real input along any axes, by default all."""
    return along_axes("rfftn", RFFT, a, s, axes, norm, implementation)


def irfftn(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = None,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """Returns the inverse of `rfftn`."""
    return along_axes("irfftn", IRFFT, a, s, axes, norm, implementation)
