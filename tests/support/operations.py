"""Lists one small instance of every operation, with its NumPy reference.

Each family has cases in both precisions. A case that has a stored export must keep its dtype.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
import pytest
import scipy.fft
import scipy.signal

import jaxops
import support
from support import bands, filters, stfts


class Case(NamedTuple):
    function: Callable  # The function takes an array and the keyword `implementation`.
    reference: Callable
    shape: tuple[int, ...]
    dtype: str = "float64"
    calls: int = 1  # This counts the custom calls in the native forward pass.


def _same_arguments(function, reference, shape, dtype="float64", **arguments):
    return Case(
        lambda x, **options: function(x, **arguments, **options),
        lambda x: reference(x, **arguments),
        shape,
        dtype,
    )


def _fft(name, shape, dtype, **arguments):
    return _same_arguments(
        getattr(jaxops.fft, name), getattr(np.fft, name), shape, dtype, **arguments
    )


def _dct(name, shape, dtype, **arguments):
    return _same_arguments(
        getattr(jaxops.fft, name), getattr(scipy.fft, name), shape, dtype, **arguments
    )


def _convolution(mode, axes, shape, other_shape, dtype="float64", varies=0):
    other = support.random_values(other_shape, dtype, seed=7)
    order = slice(None, None, -1 if varies else 1)
    return Case(
        lambda x, **options: jaxops.fftconvolve(
            *(x, jax.device_put(other))[order], mode, axes, **options
        ),
        lambda x: support.convolve(*(x, other)[order], mode, axes),
        shape,
        dtype,
        calls=1 if len(axes) == 1 else 4,
    )


def _banded(name, widths, dtype, reference, shape=(2, 4, 1), **arguments):
    """Returns the case of a banded function, with a fixed matrix and the vectors as its input."""
    ab, function = bands.dominant(shape[:-2], *widths, 4, dtype), getattr(jaxops.linalg, name)
    leading = [] if "lower" in arguments else [widths]
    return Case(
        lambda x, **options: function(*leading, jax.device_put(ab), x, **arguments, **options),
        lambda x: reference(bands.dense(ab, *widths), x),
        shape,
        dtype,
    )


def _filter(name, coefficients, shape, dtype, **arguments):
    function, reference = getattr(jaxops.signal, name), getattr(scipy.signal, name)
    return Case(
        lambda x, **options: function(*jax.device_put(coefficients), x, **arguments, **options),
        lambda x: reference(*coefficients, x, **arguments),
        shape,
        dtype,
    )


_MATRIX = support.random_values((3, 4), np.float32, seed=5)
_corner = jax.jit(lambda x: 2 * x[:2, :3])

# Constants go through device_put, because a transfer guard refuses any other way to the device.
CASES = {
    "band_part": Case(
        lambda x, **options: jaxops.band_part(x, 1, 0, **options),
        lambda x: support.band_part(x, 1, 0),
        (2, 3, 4),
    ),
    "tril": _same_arguments(jaxops.tril, np.tril, (2, 4, 3), "float32", k=-1),
    "traced band_part": Case(
        lambda x, **options: jaxops.band_part(x, jax.device_put(np.int32(0)), 1, **options),
        lambda x: support.band_part(x, 0, 1),
        (4, 3),
    ),
    "upper triangle": Case(
        lambda x, **options: jaxops.band_part(x, 0, -1, **options), np.triu, (3, 5), "float32"
    ),
    "transpose": _same_arguments(jaxops.transpose, np.transpose, (2, 3, 4), axes=(1, 2, 0)),
    "conjugate transpose": Case(
        lambda x, **options: jaxops.matrix_transpose(x, conjugate=True, **options),
        lambda x: x.conj().T,
        (3, 4),
        "complex128",
    ),
    "nhwc_to_nchw": Case(jaxops.nhwc_to_nchw, lambda x: np.moveaxis(x, -1, 1), (2, 2, 4, 3)),
    "nchw_to_nhwc": Case(
        jaxops.nchw_to_nhwc, lambda x: np.moveaxis(x, 1, -1), (2, 3, 4), "float32"
    ),
    "tensor_diag": Case(jaxops.tensor_diag, support.tensor_diag, (2, 3)),
    "tensor_diag_part": Case(jaxops.tensor_diag_part, support.tensor_diag_part, (2, 3, 2, 3)),
    "matrix_diag": _same_arguments(
        jaxops.matrix_diag,
        support.matrix_diag,
        (3, 3),
        k=(-1, 1),
        num_rows=3,
        num_cols=5,
        padding_value=2,
    ),
    "matrix_diag past the matrix": Case(
        lambda x, **options: jaxops.matrix_diag(x, (-1, 3), **options),
        lambda x: support.matrix_diag(x[1:], (-1, 2), 3, 3),
        (5, 3),
        "complex64",
    ),
    "matrix_diag_part": _same_arguments(
        jaxops.matrix_diag_part, support.matrix_diag_part, (5, 3), k=(-3, 1), padding_value=2
    ),
    "matrix_set_diag of both": Case(
        lambda x, **options: jaxops.matrix_set_diag(x, _corner(x), (-1, 0), **options),
        lambda x: support.matrix_set_diag(x, 2 * x[:2, :3], (-1, 0)),
        (3, 4),
    ),
    "matrix_set_diag of the matrix": Case(
        lambda x, **options: jaxops.matrix_set_diag(x, jax.device_put(_MATRIX[:, 0]), 1, **options),
        lambda x: support.matrix_set_diag(x, _MATRIX[:, 0], 1),
        (3, 4),
        "float32",
    ),
    "matrix_set_diag of the diagonal": Case(
        lambda x, **options: jaxops.matrix_set_diag(jax.device_put(_MATRIX), x, **options),
        lambda x: support.matrix_set_diag(_MATRIX.astype(x.dtype), x),
        (3,),
        "float32",
    ),
    "fft": _fft("fft", (2, 6), "complex64"),
    "padded fft of real input": _fft("fft", (5, 2), "float64", n=8, axis=0, norm="ortho"),
    "cropped ifft2": _fft("ifft2", (4, 5), "complex128", s=(3, 4)),
    "fftn of real input": _fft("fftn", (3, 2, 4), "float32", s=(3, 5), axes=(2, 0)),
    "rfft": _fft("rfft", (2, 6), "float32"),
    "odd rfft": _fft("rfft", (4, 2), "float64", n=5, axis=0, norm="forward"),
    "irfft": _fft("irfft", (2, 4), "complex128"),
    "odd irfft": _fft("irfft", (5, 2), "complex64", n=5, axis=0),
    "rfftn": _fft("rfftn", (5, 2, 3), "float32", s=(4, 4), axes=(2, 0)),
    "irfft2": _fft("irfft2", (3, 3), "complex128", s=(4, 6), norm="ortho"),
    "hfft": _fft("hfft", (4,), "complex64"),
    "ihfft": _fft("ihfft", (6,), "float64", norm="ortho"),
    "dct 1": _dct("dct", (2, 5), "float32", type=1, norm="ortho"),
    "padded dctn 2": _dct("dctn", (3, 4), "float32", s=(4, 5)),
    "cropped idct 2": _dct("idct", (6, 2), "complex64", n=4, axis=0, norm="ortho"),
    "dst 1": _dct("dst", (4,), "float64", type=1),
    "dst 2": _dct("dst", (2, 3), "float64", type=2, n=5, norm="ortho"),
    "dstn 3": _dct("dstn", (4, 2), "float64", type=3, s=(3, 1), norm="forward"),
    "prime idst 4": _dct("idst", (19,), "float32", type=4, n=17),
    "convolution in the signal": _convolution("same", (1,), (2, 7), (1, 4)),
    "convolution in the filter": _convolution("causal", (1,), (1, 3), (2, 6), "float32", varies=1),
    "complex convolution": _convolution("valid", (0,), (3, 1), (7, 2), "complex64"),
    "circular convolution in the signal": _convolution("circular", (0,), (5, 2), (3, 2), "float32"),
    "circular convolution in the filter": _convolution("circular", (0,), (4,), (6,), varies=1),
    "image convolution": _convolution("same", (0, 1), (2, 3), (4, 5), "float32", varies=1),
    "stft": _same_arguments(jaxops.signal.stft, stfts.stft, (2, 11), n_fft=8, hop_length=3),
    "odd stft": _same_arguments(
        jaxops.signal.stft, stfts.stft, (9,), "float32", n_fft=5, pad_mode="edge"
    ),
    "istft": _same_arguments(
        jaxops.signal.istft, stfts.istft, (2, 4, 5), "complex128", hop_length=2
    ),
    "odd istft": _same_arguments(
        jaxops.signal.istft, stfts.istft, (3, 2), "complex64", n_fft=5, window="hamming", length=6
    ),
    "matmul_banded": _banded("matmul_banded", (1, 2), "complex64", np.matmul, (4, 2)),
    "matmul_banded in the matrix": Case(
        lambda x, **options: jaxops.linalg.matmul_banded(
            (1, 1), x, jax.device_put(_MATRIX.T.astype(x.dtype)), **options
        ),
        lambda x: bands.dense(x, 1, 1) @ _MATRIX.T,
        (2, 3, 4),
    ),
    "solve_triangular_banded": _banded(
        "solve_triangular_banded", (2, 0), "float32", np.linalg.solve, (2, 4, 2), lower=True
    ),
    "solve_banded": _banded("solve_banded", (1, 2), "float64", np.linalg.solve, (4, 2))._replace(
        calls=3
    ),
    "solveh_banded": _banded(
        "solveh_banded",
        (0, 1),
        "complex128",
        lambda a, x: np.linalg.solve(bands.mirrored(a), x),
        (4,),
        lower=False,
    )._replace(calls=3),
    "lfilter": _filter(
        "lfilter", filters.stable_polynomials(2, 3, "c8"), (6, 2), "complex64", axis=0
    ),
    "sosfilt": _filter("sosfilt", [filters.stable_sections(2, "f8")], (2, 5), "float64"),
    # These lengths are not products of small primes, so on CUDA they go through cuFFT.
    "prime fft of real input": _fft("fft", (19, 2), "float64", n=17, axis=0),
    "prime rfft2": _fft("rfft2", (2, 20), "float32", s=(17, 19)),
    "prime irfft2": _fft("irfft2", (18, 2, 2), "complex128", s=(17, 34), axes=(0, 1)),
}
every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES.keys())
