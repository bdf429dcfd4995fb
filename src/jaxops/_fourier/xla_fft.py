"""XLA's own FFT along any axes, scaled as NumPy scales it.

The functions here call `jax.lax`, because a user may have replaced those of `jax.numpy.fft` by
jaxops's. Each crops or zero-pads its input to fit `lengths`.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._fourier.along_axes import resize

_MAX_RANK = 3  # One XLA FFT transforms at most this many axes.


def fftn(x: jax.Array, axes: Sequence[int], lengths: Sequence[int]) -> jax.Array:
    return _complex(_fitted(x, axes, lengths), lax.FftType.FFT, axes)


def ifftn(x: jax.Array, axes: Sequence[int], lengths: Sequence[int]) -> jax.Array:
    return _complex(_fitted(x, axes, lengths), lax.FftType.IFFT, axes)


def rfftn(x: jax.Array, axes: Sequence[int], lengths: Sequence[int]) -> jax.Array:
    x = _fitted(x, axes, lengths)
    if _pairs_lines(x, axes, lengths):
        whole = _complex(x, lax.FftType.FFT, axes[-1:])
        half = _fitted(whole, axes[-1:], [lengths[-1] // 2 + 1])
        return _complex(half, lax.FftType.FFT, axes[:-1])
    half = _transform(x, lax.FftType.RFFT, axes[-_MAX_RANK:], lengths[-_MAX_RANK:])
    return _complex(half, lax.FftType.FFT, axes[:-_MAX_RANK])


def irfftn(x: jax.Array, axes: Sequence[int], lengths: Sequence[int]) -> jax.Array:
    half = _fitted(x, axes, [*lengths[:-1], lengths[-1] // 2 + 1])
    if _pairs_lines(half, axes, lengths):
        half, axis = _complex(half, lax.FftType.IFFT, axes[:-1]), axes[-1]
        dc, rest = lax.split(half, (1, lengths[-1] // 2), axis)
        whole = lax.concatenate([dc.real.astype(dc.dtype), rest, jnp.flip(rest, axis).conj()], axis)
        return _complex(whole, lax.FftType.IFFT, [axis]).real
    half = _complex(half, lax.FftType.IFFT, axes[:-_MAX_RANK])
    return _transform(half, lax.FftType.IRFFT, axes[-_MAX_RANK:], lengths[-_MAX_RANK:])


def _pairs_lines(x: jax.Array, axes: Sequence[int], lengths: Sequence[int]) -> bool:
    """Returns whether cuFFT's real transform may mix members of the batch.

    At an odd length, cuFFT transforms two real lines as one complex line, so that a NaN or a large
    value in one ruins the other. Its complex transform never mixes lines.
    """
    return lengths[-1] % 2 == 1 and x.ndim > len(axes)


def _fitted(x: jax.Array, axes: Sequence[int], extents: Sequence[int]) -> jax.Array:
    wanted = dict(zip(axes, extents, strict=True))
    return resize(x, [wanted.get(axis, size) for axis, size in enumerate(x.shape)])


def _complex(x: jax.Array, direction: lax.FftType, axes: Sequence[int]) -> jax.Array:
    for start in range(0, len(axes), _MAX_RANK):
        some = axes[start : start + _MAX_RANK]
        x = _transform(x, direction, some, [x.shape[axis] for axis in some])
    return x


def _transform(
    x: jax.Array, kind: lax.FftType, axes: Sequence[int], lengths: Sequence[int]
) -> jax.Array:
    """Runs one XLA FFT with `axes` moved to the end, since XLA transforms only the last axes."""
    last = range(x.ndim - len(axes), x.ndim)
    return jnp.moveaxis(lax.fft(jnp.moveaxis(x, axes, last), kind, tuple(lengths)), last, axes)
