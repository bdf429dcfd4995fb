"""Fast band, transpose, diagonal and Fourier primitives for JAX, on CPU and CUDA."""

from jaxops import distributed, fft
from jaxops._band_part import band_part
from jaxops._export import export_safety_checks
from jaxops._fftconvolve import fftconvolve
from jaxops._matrix_diagonal import matrix_diag, matrix_diag_part, matrix_set_diag
from jaxops._order_switch import nchw_to_nhwc, nhwc_to_nchw
from jaxops._tensor_diagonal import tensor_diag, tensor_diag_part
from jaxops._transpose import matrix_transpose, transpose

__version__ = "0.1.0"

__all__ = [
    "band_part",
    "distributed",
    "export_safety_checks",
    "fft",
    "fftconvolve",
    "matrix_diag",
    "matrix_diag_part",
    "matrix_set_diag",
    "matrix_transpose",
    "nchw_to_nhwc",
    "nhwc_to_nchw",
    "tensor_diag",
    "tensor_diag_part",
    "transpose",
]
