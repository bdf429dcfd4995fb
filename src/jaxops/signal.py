"""Short-time Fourier transforms as in librosa, and filters and spectral functions as in SciPy.

Integers and half precision are computed in float32, and 64-bit types in float64. Only `correlate`
keeps integers exact.
"""

from jaxops._filter.functions import lfilter, sosfilt, sosfiltfilt
from jaxops._signal.correlate import correlate
from jaxops._signal.czt import czt
from jaxops._signal.fftconvolve import fftconvolve
from jaxops._signal.spectral import hilbert, resample
from jaxops._signal.stft_functions import istft, stft

__all__ = [
    "correlate",
    "czt",
    "fftconvolve",
    "hilbert",
    "istft",
    "lfilter",
    "resample",
    "sosfilt",
    "sosfiltfilt",
    "stft",
]
