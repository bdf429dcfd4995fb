"""Fast band, transpose, diagonal and Fourier primitives for JAX, on CPU and CUDA.

`accelerate` applies these primitives to a function that is written in plain JAX, and `enable` to a
whole process.

Every operation works under ``jit``, ``vmap`` and derivatives of any order, leaves its input
unchanged, and takes the keyword ``implementation``:

- None: the library chooses. It runs the native kernel on CPU and CUDA, and plain XLA elsewhere.
  Under `accelerate` it runs whichever is faster at that place in the program.
- ``"native"``: the native kernel, or an error that says why there is none.
- ``"xla"``: plain XLA operations, which XLA can fuse with their neighbours.

Data movement is bit-exact for every dtype. Bad arguments raise ValueError or TypeError when traced.
"""

from jaxops import distributed, fft, linalg, signal
from jaxops._accelerate.functions import accelerate
from jaxops._core.export import export_safety_checks
from jaxops._movement.band_part import band_part
from jaxops._movement.matrix_diagonal import matrix_diag, matrix_diag_part, matrix_set_diag
from jaxops._movement.order_switch import nchw_to_nhwc, nhwc_to_nchw
from jaxops._movement.tensor_diagonal import tensor_diag, tensor_diag_part
from jaxops._movement.transpose import matrix_transpose, transpose
from jaxops._movement.triangle import tril, triu
from jaxops._process.enabling import disable, enable
from jaxops._reports.comparing import compare
from jaxops._reports.explaining import explain
from jaxops._signal.fftconvolve import fftconvolve

__version__ = "0.1.0"

__all__ = [
    "accelerate",
    "band_part",
    "compare",
    "disable",
    "distributed",
    "enable",
    "explain",
    "export_safety_checks",
    "fft",
    "fftconvolve",
    "linalg",
    "matrix_diag",
    "matrix_diag_part",
    "matrix_set_diag",
    "matrix_transpose",
    "nchw_to_nhwc",
    "nhwc_to_nchw",
    "signal",
    "tensor_diag",
    "tensor_diag_part",
    "transpose",
    "tril",
    "triu",
]


def load_ipython_extension(shell: object) -> None:
    """Serves ``%load_ext jaxops``."""
    enable()


def unload_ipython_extension(shell: object) -> None:
    """Serves ``%unload_ext jaxops``."""
    disable()
