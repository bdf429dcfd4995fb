"""A drop-in for `jax.numpy.fft`, with NumPy's values on every device, and SciPy's DCTs and DSTs.

Beyond JAX, the transforms take float16 and bfloat16 input, which they compute in float32, and -1
in ``s`` for the whole of an axis. They share these arguments:

- ``n``, ``s``: the length of the transform along each axis, to which the input is cropped or
  zero-padded. For the transforms with real output it is the output's length, by default
  ``2 * (m - 1)`` for ``m`` input points on the last transformed axis.
- ``axis``, ``axes``: the axes to transform, any number in any order. The last one listed has the
  half spectrum of a real transform.
- ``norm``: ``"backward"`` (the default), ``"ortho"`` or ``"forward"``.
- ``implementation``: ``"native"``, ``"xla"``, or None for the library's choice.

The shifts and the frequency helpers are JAX's own, and take no ``implementation``.

The cosine and sine transforms take real or complex input and give `scipy.fft`'s values. They add:

- ``type``: 1, 2, 3 or 4.
- ``orthogonalize``: whether to weigh the end points so that ``norm="ortho"`` is an orthogonal
  matrix; by default, true for that norm alone.
"""

from collections.abc import Sequence

import jax
from jax.numpy.fft import fftfreq, fftshift, ifftshift, rfftfreq
from jax.typing import ArrayLike

from jaxops._core.arguments import Implementation
from jaxops._fourier import dct_arguments as _dct_arguments
from jaxops._fourier.fast_length import next_fast_len
from jaxops._fourier.fft_arguments import along_axes, along_axis, along_two_axes, describe_plan

__all__ = [
    "dct",
    "dctn",
    "describe_plan",
    "dst",
    "dstn",
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "idct",
    "idctn",
    "idst",
    "idstn",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfft2",
    "irfftn",
    "next_fast_len",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]


def fft(
    a: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """The discrete Fourier transform along one axis.

    Example:
        >>> jaxops.fft.fft(jnp.array([1.0, 1.0])).real.tolist()
        [2.0, 0.0]
    """
    return along_axis("fft", a, n, axis, norm, implementation)


def ifft(
    a: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """The inverse of `fft`."""
    return along_axis("ifft", a, n, axis, norm, implementation)


def rfft(
    a: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """The half spectrum of real input along one axis.

    Example:
        >>> jaxops.fft.rfft(jnp.ones((4, 10))).shape
        (4, 6)
    """
    return along_axis("rfft", a, n, axis, norm, implementation)


def irfft(
    a: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """The inverse of `rfft`.

    Example:
        >>> jaxops.fft.irfft(jnp.array([4, 2j]), n=4).tolist()
        [1.0, 0.0, 1.0, 2.0]
    """
    return along_axis("irfft", a, n, axis, norm, implementation)


def hfft(
    a: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """The real spectrum of a Hermitian signal, given its first half."""
    return along_axis("hfft", a, n, axis, norm, implementation)


def ihfft(
    a: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """The inverse of `hfft`."""
    return along_axis("ihfft", a, n, axis, norm, implementation)


def fft2(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] = (-2, -1),
    norm: str | None = None,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """The discrete Fourier transform along two axes."""
    return along_two_axes("fft2", a, s, axes, norm, implementation)


def ifft2(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] = (-2, -1),
    norm: str | None = None,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """The inverse of `fft2`."""
    return along_two_axes("ifft2", a, s, axes, norm, implementation)


def rfft2(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] = (-2, -1),
    norm: str | None = None,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """The half spectrum of real input along two axes.

    Example:
        >>> jaxops.fft.rfft2(jnp.ones((8, 32, 32, 3)), axes=(1, 2)).shape
        (8, 32, 17, 3)
    """
    return along_two_axes("rfft2", a, s, axes, norm, implementation)


def irfft2(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] = (-2, -1),
    norm: str | None = None,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """The inverse of `rfft2`."""
    return along_two_axes("irfft2", a, s, axes, norm, implementation)


def fftn(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = None,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """The discrete Fourier transform along any axes, by default all."""
    return along_axes("fftn", a, s, axes, norm, implementation)


def ifftn(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = None,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """The inverse of `fftn`."""
    return along_axes("ifftn", a, s, axes, norm, implementation)


def rfftn(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = None,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """The half spectrum of real input along any axes, by default all."""
    return along_axes("rfftn", a, s, axes, norm, implementation)


def irfftn(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = None,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """The inverse of `rfftn`."""
    return along_axes("irfftn", a, s, axes, norm, implementation)


def dct(
    x: ArrayLike,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    *,
    orthogonalize: bool | None = None,
    implementation: Implementation = None,
) -> jax.Array:
    """The discrete cosine transform along one axis.

    Example:
        >>> jaxops.fft.dct(jnp.ones(4), norm="ortho")[0].round(4).item()
        2.0
    """
    return _dct_arguments.along_axis("dct", x, type, n, axis, norm, orthogonalize, implementation)


def idct(
    x: ArrayLike,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    *,
    orthogonalize: bool | None = None,
    implementation: Implementation = None,
) -> jax.Array:
    """The inverse of `dct`."""
    return _dct_arguments.along_axis("idct", x, type, n, axis, norm, orthogonalize, implementation)


def dctn(
    x: ArrayLike,
    type: int = 2,
    s: int | Sequence[int] | None = None,
    axes: int | Sequence[int] | None = None,
    norm: str | None = None,
    *,
    orthogonalize: bool | None = None,
    implementation: Implementation = None,
) -> jax.Array:
    """The discrete cosine transform along any axes, by default all."""
    return _dct_arguments.along_axes("dctn", x, type, s, axes, norm, orthogonalize, implementation)


def idctn(
    x: ArrayLike,
    type: int = 2,
    s: int | Sequence[int] | None = None,
    axes: int | Sequence[int] | None = None,
    norm: str | None = None,
    *,
    orthogonalize: bool | None = None,
    implementation: Implementation = None,
) -> jax.Array:
    """The inverse of `dctn`."""
    return _dct_arguments.along_axes("idctn", x, type, s, axes, norm, orthogonalize, implementation)


def dst(
    x: ArrayLike,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    *,
    orthogonalize: bool | None = None,
    implementation: Implementation = None,
) -> jax.Array:
    """The discrete sine transform along one axis."""
    return _dct_arguments.along_axis("dst", x, type, n, axis, norm, orthogonalize, implementation)


def idst(
    x: ArrayLike,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    *,
    orthogonalize: bool | None = None,
    implementation: Implementation = None,
) -> jax.Array:
    """The inverse of `dst`."""
    return _dct_arguments.along_axis("idst", x, type, n, axis, norm, orthogonalize, implementation)


def dstn(
    x: ArrayLike,
    type: int = 2,
    s: int | Sequence[int] | None = None,
    axes: int | Sequence[int] | None = None,
    norm: str | None = None,
    *,
    orthogonalize: bool | None = None,
    implementation: Implementation = None,
) -> jax.Array:
    """The discrete sine transform along any axes, by default all."""
    return _dct_arguments.along_axes("dstn", x, type, s, axes, norm, orthogonalize, implementation)


def idstn(
    x: ArrayLike,
    type: int = 2,
    s: int | Sequence[int] | None = None,
    axes: int | Sequence[int] | None = None,
    norm: str | None = None,
    *,
    orthogonalize: bool | None = None,
    implementation: Implementation = None,
) -> jax.Array:
    """The inverse of `dstn`."""
    return _dct_arguments.along_axes("idstn", x, type, s, axes, norm, orthogonalize, implementation)
