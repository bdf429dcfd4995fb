"""The cosine and sine transforms of `jaxops.fft`, whose docstring explains their arguments."""

from collections.abc import Sequence

import jax
from jax.typing import ArrayLike

from jaxops._core.arguments import Implementation
from jaxops._fourier.dct_arguments import DCT, DST, IDCT, IDST, along_axes, along_axis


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
    """Returns the discrete cosine transform along one axis.

    Example:
        >>> jaxops.fft.dct(jnp.ones(4), norm="ortho")[0].round(4).item()
        2.0
    """
    return along_axis("dct", DCT, x, type, n, axis, norm, orthogonalize, implementation)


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
    """Returns the inverse of `dct`."""
    return along_axis("idct", IDCT, x, type, n, axis, norm, orthogonalize, implementation)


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
    """Returns the discrete cosine transform along any axes, by default all."""
    return along_axes("dctn", DCT, x, type, s, axes, norm, orthogonalize, implementation)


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
    """Returns the inverse of `dctn`."""
    return along_axes("idctn", IDCT, x, type, s, axes, norm, orthogonalize, implementation)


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
    """Returns the discrete sine transform along one axis."""
    return along_axis("dst", DST, x, type, n, axis, norm, orthogonalize, implementation)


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
    """Returns the inverse of `dst`."""
    return along_axis("idst", IDST, x, type, n, axis, norm, orthogonalize, implementation)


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
    """Returns the discrete sine transform along any axes, by default all."""
    return along_axes("dstn", DST, x, type, s, axes, norm, orthogonalize, implementation)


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
    """Returns the inverse of `dstn`."""
    return along_axes("idstn", IDST, x, type, s, axes, norm, orthogonalize, implementation)
