"""Tests results near either end of the floating-point range, and sums of very many terms."""

import jax
import numpy as np
import pytest
import scipy.fft
import support
from support import random_values, widened

import jaxops

pytestmark = pytest.mark.usefixtures("kernels")

# Each case has a dtype and the sizes of two operands whose product is tiny, but still a normal
# number.
TINY = [
    *(("f4", *sizes) for sizes in [(1e-18, 1e-18), (1e-36, 1), (1, 1e-36), (1e-30, 1e-6)]),
    *(("c8", *sizes) for sizes in [(1e-18, 1e-18), (1e-36, 1), (1, 1e-36)]),
    *(("f8", *sizes) for sizes in [(1e-150, 1e-155), (1e-305, 1), (1, 1e-305)]),
    ("c16", 1e-150, 1e-155),
]


def assert_each_close(actual, expected, bound=1e-5):
    """Bounds the error relative to the largest entry. A norm would square and so underflow."""
    error = abs(widened(np.asarray(actual)) - expected).max() / abs(expected).max()
    assert error <= bound


def around(size, shape, dtype, seed=0):
    """Returns random values that are all near `size`, so that none is subnormal."""
    return ((1 + np.tanh(random_values(shape, dtype, seed).real) / 2) * size).astype(dtype)


def full_convolution(a, b, axes):
    """Convolves the operands scaled to magnitude 1, so that the reference cannot underflow."""
    a, b = widened(a), widened(b)
    a_size, b_size = abs(a).max(), abs(b).max()
    return support.convolve(a / a_size, b / b_size, "full", axes) * (a_size * b_size)


@pytest.mark.parametrize(("dtype", "size"), [("f4", 1e-18), ("f4", 1e18), ("f8", 1e153)])
def test_constant_operands(dtype, size):
    result = jaxops.fftconvolve(np.full(10000, size, dtype), np.full(3, size, dtype))
    np.testing.assert_allclose(result, np.convolve(np.ones(10000), np.ones(3)) * size**2, rtol=1e-5)


@pytest.mark.parametrize(("dtype", "a_size", "b_size"), TINY)
@pytest.mark.parametrize(
    ("a_shape", "b_shape", "axes"),
    [
        ((10000,), (3,), (0,)),
        ((8, 100000), (1, 257), (1,)),  # This case is large enough for several workers.
        ((16, 1000), (16, 1000), (1,)),  # No filter is used twice.
        ((20000,), (6000,), (0,)),  # This filter has too many taps for a block.
        ((200, 150), (3, 3), (0, 1)),
        ((30, 40, 50), (3, 2, 4), (0, 1, 2)),
    ],
    ids=str,
)
def test_tiny_convolution(a_shape, b_shape, axes, dtype, a_size, b_size):
    a, b = around(a_size, a_shape, dtype), around(b_size, b_shape, dtype, seed=1)
    assert_each_close(jaxops.fftconvolve(a, b, axes=axes), full_convolution(a, b, axes))


@pytest.mark.parametrize(("dtype", "other_size", "cotangent_size"), TINY)
@pytest.mark.parametrize("index", [0, 1])
def test_tiny_gradients(index, dtype, other_size, cotangent_size):
    x, w = around(other_size, (40, 3000), dtype), around(other_size, (1, 3), dtype, seed=1)
    cotangent = around(cotangent_size, (40, 3002), dtype, seed=2)
    gradient = jax.vjp(lambda x, w: jaxops.fftconvolve(x, w, axes=1), x, w)[1](cotangent)[index]
    other = (w, x)[index]
    expected = full_convolution(cotangent, other[:, ::-1], (1,))[:, other.shape[1] - 1 : 3002]
    assert_each_close(gradient, expected.sum(0, keepdims=True) if index else expected)


@pytest.mark.parametrize(("dtype", "size"), [("f4", 1e-34), ("f8", 1e-303)])
@pytest.mark.parametrize("shape", [(1, 4096), (64, 1000), (1, 10125), (1, 65536)], ids=str)
@pytest.mark.parametrize(
    ("forward", "inverse"), [("rfft", "irfft"), ("fft", "ifft"), ("dct", "idct")]
)
def test_tiny_inverse(forward, inverse, shape, dtype, size):
    """If it were scaled before the transform, most of the spectrum would be flushed to zero."""
    x = around(size, shape, dtype)
    spectrum = getattr(scipy.fft, forward)(widened(x))
    spectrum = spectrum.astype(dtype if forward == "dct" else np.result_type(dtype, "c8"))
    assert_each_close(getattr(jaxops.fft, inverse)(spectrum, n=shape[1]), widened(x))


@pytest.mark.parametrize(("dtype", "bound"), [("f4", 1e-6), ("c8", 1e-6), ("f8", 2e-15)])
@pytest.mark.parametrize(
    ("batch", "length", "taps"), [(2000, 64, 3), (1_000_000, 8, 3), (3000, 700, 601)]
)
def test_gradient_summed_over_a_batch(batch, length, taps, dtype, bound):
    x, w = np.full((batch, length), 0.1, dtype), np.ones((1, taps), dtype)
    gradient = jax.grad(lambda w: jaxops.fftconvolve(x, w, axes=1).real.sum())(w)
    assert_each_close(gradient, widened(x[:1, :1]) * (batch * length), bound)


def test_convolution_leaves_the_threads_as_it_found_them():
    """XLA's own arithmetic flushes subnormal numbers on a CPU, and must go on doing so."""

    def shrunk(x, w):
        return jaxops.fftconvolve(x, w) * np.float32(1e-20)

    x, w = np.full(1 << 20, 1e-20, np.float32), np.ones(2, np.float32)
    apart = jaxops.fftconvolve(x, w) * np.float32(1e-20)
    support.assert_same_bits(jax.jit(shrunk)(x, w), apart)
