"""Bad arguments fail at trace time, and bad buffers fail in the handlers, with a clear message."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops import fft

X = np.ones((2, 3), np.float32)
BAD_CALLS = [
    (lambda x: jaxops.band_part(x[0], 0, 0), ValueError, r"band_part: .*rank 2.*got shape \(3,\)"),
    (lambda x: jaxops.band_part(x, 0.5, 0), TypeError, "band_part: num_lower .*integer, got 0.5"),
    (lambda x: jaxops.band_part(x, 0, x[0, 0]), TypeError, "num_upper .*got dtype float32"),
    (lambda x: jaxops.band_part("x", 0, 0), TypeError, "band_part: .*numeric array, got 'x'"),
    (lambda x: jaxops.transpose(jax.random.key(0)), TypeError, "transpose: .*got dtype key"),
    (lambda x: jaxops.transpose(x, (0, 1, 2)), ValueError, r"transpose: .*\[-2, 2\).*got 2"),
    (lambda x: jaxops.transpose(x, (0,)), ValueError, r"transpose: .*all 2 axes.*got \(0,\)"),
    (lambda x: jaxops.transpose(x, (1, -1)), ValueError, r"transpose: .*repeat, got \(1, -1\)"),
    (lambda x: jaxops.transpose(x, 1), TypeError, "transpose: axes .*sequence.*got 1"),
    (lambda x: jaxops.transpose(x, implementation="cudnn"), ValueError, "transpose: .*got 'cudnn'"),
    (
        lambda x: jaxops.transpose(x.astype(jnp.int4), implementation="native"),
        TypeError,
        "transpose: .*whole bytes, got int4",
    ),
    (lambda x: jaxops.transpose([2**70]), ValueError, "transpose: x must fit JAX's integers"),
    (lambda x: jaxops.matrix_transpose(x[0]), ValueError, "matrix_transpose: .*rank 2"),
    (lambda x: jaxops.nhwc_to_nchw(x), ValueError, r"nhwc_to_nchw: .*rank 3.*\(2, 3\)"),
    (
        lambda x: jaxops.nchw_to_nhwc(x[None].astype("int32"), implementation="cudnn"),
        TypeError,
        "nchw_to_nhwc: .*float32.*got int32",
    ),
    (
        lambda x: jaxops.nhwc_to_nchw(jnp.broadcast_to(x, (2**30, 2, 3)), implementation="cudnn"),
        ValueError,
        "nhwc_to_nchw: .*at most 2147483647 elements",
    ),
    (lambda x: jaxops.tensor_diag(x[0, 0]), ValueError, r"tensor_diag: .*rank 1.*got shape \(\)"),
    (lambda x: jaxops.tensor_diag_part(x), ValueError, r"tensor_diag_part: .*halves.*\(2, 3\)"),
    (lambda x: jaxops.matrix_diag(x, k=(1, 0)), ValueError, r"matrix_diag: .*lo <= hi, got \(1, 0"),
    (lambda x: jaxops.matrix_diag(x, k=(-1, 1)), ValueError, "matrix_diag: .*needs 3 diagonals"),
    (lambda x: jaxops.matrix_diag(x, num_rows=2), ValueError, "matrix_diag: .*3 rows.*got 2 x 3"),
    (lambda x: jaxops.matrix_diag(x, 0, 4, 4), ValueError, "matrix_diag: .*exactly.*got 4 x 4"),
    (lambda x: jaxops.matrix_diag(x, align="UP"), ValueError, "matrix_diag: align .*got 'UP'"),
    (lambda x: jaxops.matrix_diag(x, padding_value=x[0, 0]), TypeError, "padding_value .*static"),
    (lambda x: jaxops.matrix_diag(x > 0, padding_value=2), ValueError, "bool holds, got 2"),
    (lambda x: jaxops.matrix_diag(x, padding_value=1e99), ValueError, r"float32 holds, got 1e\+99"),
    (
        lambda x: jaxops.matrix_diag(x.astype("float8_e4m3fn"), padding_value=-np.inf),
        ValueError,
        "e4m3fn holds, got -inf",
    ),
    (lambda x: jaxops.matrix_diag_part(x, 3), ValueError, r"matrix_diag_part: .*\(-2, 3\).*got 3"),
    (lambda x: jaxops.matrix_set_diag(x, x[0]), ValueError, r"set_diag: .*\(2,\), got \(3,\)"),
    (lambda x: jaxops.matrix_set_diag(x, 1j * x[:, 0]), TypeError, "float32.*got complex64"),
    (lambda x: fft.fft(x, n=0), ValueError, "fft: n must be positive, got 0"),
    (lambda x: fft.fft(x, n=2.0), TypeError, "fft: n .*integer, got 2.0"),
    (lambda x: fft.ifft(x, axis=2), ValueError, "ifft: .*rank 2, got 2"),
    (lambda x: fft.fft(x, axis=(0, 1)), ValueError, r"fft: .*single axis, got \(0, 1\)"),
    (lambda x: fft.fft(x, norm="unit"), ValueError, "fft: norm .*got 'unit'"),
    (lambda x: fft.rfft(1j * x), ValueError, "rfft: .*real, got dtype complex64"),
    (lambda x: fft.fft2(x, axes=(0,)), ValueError, r"fft2: .*two axes, got \(0,\)"),
    (lambda x: fft.fftn(x, s=(2,), axes=(0, 1)), ValueError, "fftn: .*equally long"),
    (lambda x: fft.fftn(x, s=(2, 2, 2)), ValueError, "fftn: .*at most 2 entries"),
    (lambda x: fft.irfftn(x, s=(2, -2)), ValueError, r"irfftn: .*or -1, got \(2, -2\)"),
    (lambda x: fft.describe_plan("fftn", [1]), TypeError, r"describe_plan: .*dtype, got \[1\]"),
    (lambda x: fft.dct(x, type=5), ValueError, "dct: type .*got 5"),
    (lambda x: fft.idst(x, type=2.0), TypeError, "idst: type .*got 2.0"),
    (lambda x: fft.dctn(x[:1], type=1), ValueError, r"dctn: type 1 needs 2 .*got \(1, 3\)"),
    (lambda x: fft.dst(x, norm="unit"), ValueError, "dst: norm .*got 'unit'"),
    (lambda x: fft.next_fast_len(-1), ValueError, "next_fast_len: .*got -1"),
    (lambda x: fft.next_fast_len(2**62), ValueError, "next_fast_len: .*too large"),
    (lambda x: fft.next_fast_len(2**64), ValueError, "next_fast_len: .*too large"),
    (lambda x: jaxops.fftconvolve(x, x[0]), ValueError, r"fftconvolve: .*rank.*and \(3,\)"),
    (lambda x: jaxops.fftconvolve(x, x, "wrap"), ValueError, "fftconvolve: mode .*got 'wrap'"),
    (lambda x: jaxops.fftconvolve(x, x.T, axes=1), ValueError, "axis 0 .*must broadcast"),
    (lambda x: jaxops.fftconvolve(x, x.T, "valid"), ValueError, "'valid' needs one input"),
    (lambda x: jaxops.fftconvolve(x, x.T, "circular"), ValueError, "'circular' needs in2"),
    (lambda x: jaxops.fftconvolve(x, x, axes=()), ValueError, "fftconvolve: .*at least one axis"),
]


@pytest.mark.parametrize(("call", "error", "message"), BAD_CALLS, ids=[row[2] for row in BAD_CALLS])
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        jax.eval_shape(call, X)


def integers(*values):
    return np.array(values, np.int64)


BAND = {"lower": np.int64(0), "upper": np.int64(0)}
FFT = {
    "kind": np.int64(0),
    "axes": integers(1),
    "lengths": integers(3),
    "inverse": False,
    "scale": np.float64(1),
    "interior_weight": np.float64(1),
}
ZERO = np.zeros(4, np.uint8)


@pytest.mark.parametrize(
    ("target", "shape", "dtype", "attributes", "message"),
    [
        ("band_part", (3, 3), "f4", BAND, r"must have shape \(2, 3\), got \(3, 3\)"),
        ("band_part", (2, 3), "f8", BAND, "one dtype"),
        ("transpose", (3, 2), "f4", {"axes": integers(1, 1), "conjugate": False}, "distinct"),
        ("transpose", (2, 3), "f4", {"axes": integers(1, 0), "conjugate": False}, "shape"),
        ("tensor_diag", (2, 3, 4), "f4", {}, r"must have shape \(2, 3, 3\)"),
        ("tensor_diag_part", (2, 3), "f4", {}, "cannot belong"),
        ("matrix_diag_part", (2,), "f4", {"band": integers(5, 5, 0, 0), "padding": ZERO}, "lie in"),
        (
            "matrix_diag",
            (2, 3, 3),
            "f4",
            {"band": integers(0, 0, 0, 0), "padding": ZERO[:2]},
            "4 bytes",
        ),
        ("fft", (2, 3), "c16", FFT, "cannot take"),
        ("fft", (5, 3), "c8", FFT, "batch axes"),
        ("fft", (2, 3), "c8", FFT | {"axes": integers(2)}, "distinct axes"),
        ("fft", (2, 3), "c8", FFT | {"lengths": integers(0)}, "positive"),
    ],
)
def test_handlers_check_their_buffers(target, shape, dtype, attributes, message):
    call = jax.ffi.ffi_call(f"jaxops_{target}", jax.ShapeDtypeStruct(shape, np.dtype(dtype)))
    with pytest.raises(
        (jax.errors.JaxRuntimeError, ValueError), match=f"jaxops {target}: .*{message}"
    ):
        call(X, **attributes).block_until_ready()
