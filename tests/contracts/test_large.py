"""Tests arrays of more than 2^31 elements. Results are checked on the device, or by samples."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.fft
import scipy.signal
from support import assert_close, assert_same_bits, filters, random_bits, random_values, widened

import jaxops

pytestmark = pytest.mark.large


@pytest.mark.parametrize("bound", [int, jnp.int32])
def test_band_part(bound):
    result = jaxops.band_part(jnp.ones((65600, 65600), bool), bound(0), -1)
    assert np.flatnonzero(result[-1]).tolist() == [65599]
    assert np.flatnonzero(result[40000]).tolist() == list(range(40000, 65600))


@pytest.mark.parametrize(
    "shape", [(2**31 // 35 + 9, 5, 7), (2, 2**30 + 3), (2**30 + 3, 2)], ids=str
)
def test_bands_of_many_matrices_and_of_long_ones(shape):
    x = jnp.resize(random_bits((1009,), np.uint8) | 1, shape)
    upper = shape[-1] // 2 - 1
    assert jnp.array_equal(
        jaxops.band_part(x, -1, upper), jax.jit(jnp.tril, static_argnums=1)(x, upper)
    )

    k = shape[-1] - shape[-2]
    diagonal = jaxops.matrix_diag_part(x, k=k)
    full = jaxops.matrix_diag(diagonal, k=k, num_rows=shape[-2], num_cols=shape[-1])
    assert jax.jit(lambda x, y: (y == jnp.tril(jnp.triu(x, k), k)).all())(x, full)


def test_a_bound_for_each_of_many_matrices():
    x = jnp.ones((2**31 // 999**2 + 9, 999, 999), bool)
    uppers = np.arange(len(x)) % 997
    result = jax.vmap(jaxops.band_part, (0, None, 0))(x, 0, uppers)
    np.testing.assert_array_equal(result[:, 1].sum(1), uppers + 1)


@pytest.mark.parametrize("rows", [3, 46349])
@pytest.mark.parametrize("name", ["matrix_transpose", "nhwc_to_nchw", "nchw_to_nhwc"])
def test_transposes(name, rows):
    shape = (rows, 2**31 // rows + 1001)[:: -1 if name == "nhwc_to_nchw" else 1]
    row, column = random_bits((1, shape[0], 1), np.uint8), random_bits(shape[1:], np.uint8)
    result = getattr(jaxops, name)(jnp.add(row, column))
    assert jax.jit(lambda y, a, b: (y == a.mT + b[:, None]).all())(result, row, column)


def test_diagonals():
    x = random_bits((46400,), np.uint8)
    full = jaxops.tensor_diag(x)
    assert np.flatnonzero(full[-1]).tolist() == [46399]
    assert_same_bits(jaxops.tensor_diag_part(full), x)
    full = jaxops.matrix_set_diag(full, x[1:], k=-1)
    band = jaxops.matrix_diag_part(full, k=(-1, 0))
    assert_same_bits(band, np.stack([x, np.append(x[1:], np.uint8(0))]))
    assert jnp.array_equal(jaxops.matrix_diag(band, k=(-1, 0))[-99:], full[-99:])


@pytest.mark.cuda
def test_inverse_fft_is_scaled():
    result = jaxops.fft.ifft(jnp.ones((2**21 + 8, 1024), jnp.complex64))
    assert jax.jit(lambda y: (y[:, 0] == 1).all() & (abs(y[:, 1:]) < 1e-6).all())(result)


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("name", "item"),
    [
        ("fft", (1024,)),
        ("rfft", (1000, 24)),
        ("rfft", (1009, 8)),
        ("irfft", (513,)),
        ("rfft2", (128, 256)),
        ("irfft2", (64, 129, 64)),
        ("dct", (1024,)),
        ("idst", (96, 40)),
    ],
)
def test_transforms(name, item):
    """Every item of the batch is a multiple of the same one."""
    pattern = random_values(item, np.complex64 if name.startswith(("f", "ir")) else np.float32)
    factors = random_values((2**31 // pattern.size + 9, *[1] * len(item)), np.float32)
    along = {"axes": (1, 2)} if name.endswith("2") else {"axis": 1}
    result = getattr(jaxops.fft, name)(jnp.multiply(factors, pattern), **along)
    expected = getattr(scipy.fft, name)(widened(pattern[None]), **along).astype(result.dtype)
    error = jax.jit(lambda y, a, b: abs(y - a * b).max())(result, factors, expected)
    assert error < 1e-5 * abs(expected).max()


@pytest.mark.cuda
def test_convolution():
    period, taps = random_values((1001,), np.float32), random_values((64,), np.float32, seed=1)
    result = jaxops.fftconvolve(jnp.tile(period, 2**31 // 1001 + 9), taps, "causal")
    expected = np.convolve(widened(np.tile(period, 2)), taps)[1001:2002]
    for piece in (result[1001:2002], result[-1001:]):
        assert_close(piece, expected)


@pytest.mark.cuda
@pytest.mark.parametrize("lines", [1, 2**21])
def test_filter(lines):
    period, sos = random_values((1001,), np.float32), filters.stable_sections(2, np.float32)
    x = jnp.tile(period, (lines, 2**31 // (1001 * lines) + 2))
    expected = scipy.signal.sosfilt(sos, widened(np.tile(period, 2)))[1001:]
    assert_close(jaxops.signal.sosfilt(sos, x)[-1, -1001:], expected)
