"""A drop-in for `jax.numpy.fft`, with NumPy's values on every device, and SciPy's DCTs and DSTs.

In addition to what JAX accepts, all transforms take float16 and bfloat16 input, which they compute
in float32, and -1 in ``s`` for the whole of an axis. They share these arguments:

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

from jax.numpy.fft import fftfreq, fftshift, ifftshift, rfftfreq

from jaxops._fourier.dct_functions import dct, dctn, dst, dstn, idct, idctn, idst, idstn
from jaxops._fourier.fast_length import next_fast_len
from jaxops._fourier.fft_arguments import describe_plan
from jaxops._fourier.fft_functions import (
    fft,
    fft2,
    fftn,
    hfft,
    ifft,
    ifft2,
    ifftn,
    ihfft,
    irfft,
    irfft2,
    irfftn,
    rfft,
    rfft2,
    rfftn,
)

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
