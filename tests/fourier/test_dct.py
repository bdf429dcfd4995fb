import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.fft
from support import IMPLEMENTATIONS, assert_close, random_values, widened

import jaxops

TYPES = [1, 2, 3, 4]


def check(name, x, implementation=None, **arguments):
    result = getattr(jaxops.fft, name)(x, **arguments, implementation=implementation)
    expected = getattr(scipy.fft, name)(widened(x), **arguments)
    assert_close(result, expected, f"{name} of {x.shape} {x.dtype} with {arguments}")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("type", TYPES)
@pytest.mark.parametrize("name", ["dct", "dst"])
def test_lengths(name, type, dtype, every_kernel_set):
    shortest = 2 if (name, type) == ("dct", 1) else 1
    lengths = [*range(shortest, 40), 127, 255, 256, 257, 512, 1000, 1009, 2048, 4096, 8192, 30030]
    inputs = [
        random_values(shape, dtype) for n in lengths for shape in ((1, n), (9, n), (2, n, 17))
    ]
    transform_all = jax.jit(lambda xs: [getattr(jaxops.fft, name)(x, type, axis=1) for x in xs])
    expected = [getattr(scipy.fft, name)(widened(x), type, axis=1) for x in inputs]
    for kernels in every_kernel_set():
        for result, want in zip(transform_all(inputs), expected, strict=True):
            assert_close(result, want, f"{want.shape} on {kernels}")


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
@pytest.mark.parametrize("type", TYPES)
@pytest.mark.parametrize("name", ["dctn", "idctn", "dstn", "idstn"])
def test_norms_and_orthogonalize(name, type, implementation):
    x = random_values((5, 6), np.float64)
    options = [
        {"type": type, "norm": norm, "orthogonalize": orthogonalize}
        for norm in (None, "ortho", "forward")
        for orthogonalize in (None, False, True)
    ]
    function = getattr(jaxops.fft, name)
    results = jax.jit(lambda x: [function(x, **o, implementation=implementation) for o in options])(
        x
    )
    for result, option in zip(results, options, strict=True):
        assert_close(result, getattr(scipy.fft, name)(widened(x), **option), option)


def test_narrow_input_is_computed_in_single_precision():
    x = random_values((3, 20), jnp.bfloat16)
    assert jaxops.fft.dct(x).dtype == np.float32
    check("dct", x)


def test_integer_s_and_axes_and_empty_batches():
    check("dctn", random_values((4, 6), np.float64), s=3, axes=0)
    assert jaxops.fft.dst(np.ones((0, 5))).shape == (0, 5)


@pytest.mark.parametrize("real", [False, True])
def test_next_fast_len(real):
    primes = 2 * 3 * 5 * (1 if real else 7 * 11)
    smooth = [0, *(n for n in range(1, 1025) if primes**10 % n == 0)]
    for target in range(1025):
        assert jaxops.fft.next_fast_len(target, real) == min(n for n in smooth if n >= target)
