"""One member of a batch never affects another, though cuFFT pairs up real lines of odd length."""

from functools import partial

import jax
import numpy as np
import pytest
from support import IMPLEMENTATIONS, assert_close, assert_same_bits, random_values, widened

import jaxops
from jaxops import fft, signal

pytestmark = pytest.mark.parametrize("implementation", IMPLEMENTATIONS)


def assert_members_stay_apart(function, x):
    function = jax.jit(function)
    clean = np.asarray(function(x))
    for member, value in [(2, np.nan), (3, 1e30), (len(x) - 1, np.inf)]:
        spoilt = x.copy()
        spoilt[member].flat[1] = value
        result = np.asarray(function(spoilt))
        assert not np.array_equal(result[member], clean[member])
        assert_same_bits(np.delete(result, member, 0), np.delete(clean, member, 0))
    return clean


@pytest.mark.parametrize("name", ["rfftn", "irfftn"])
@pytest.mark.parametrize(
    ("shape", "s", "axes", "dtype"),
    [
        ((6, 51), (51,), (1,), "f4"),
        ((6, 85), (85,), (1,), "f8"),
        ((6, 1009), (1009,), (1,), "f4"),
        ((5, 2018), (2018,), (1,), "f4"),
        ((5, 3**9), (3**9,), (1,), "f8"),
        ((7, 20, 3), (57,), (1,), "f4"),
        ((6, 7, 51), (7, 51), (1, 2), "f4"),
        ((6, 9, 15), (9, 15), (1, 2), "f8"),
        ((5, 30, 4, 20), (3, 17, 23), (2, 3, 1), "f8"),
    ],
    ids=str,
)
def test_real_transforms(name, shape, s, axes, dtype, implementation):
    x = random_values(shape, dtype if name == "rfftn" else np.result_type(dtype, "c8"))
    options = {"s": s, "axes": axes, "norm": "ortho"}
    function = partial(getattr(fft, name), **options, implementation=implementation)
    result = assert_members_stay_apart(function, x)
    assert_close(result, getattr(np.fft, name)(widened(x), **options))


def pulled_back(function, like):
    return lambda y, **options: jax.vjp(partial(function, **options), like)[1](y)[0]


@pytest.mark.parametrize(
    ("function", "shape", "dtype"),
    [
        pytest.param(partial(fft.hfft, n=51), (6, 26), "c16", id="hfft"),
        pytest.param(fft.ihfft, (6, 85), "f4", id="ihfft"),
        pytest.param(pulled_back(fft.rfft, np.ones((6, 51))), (6, 26), "c16", id="rfft's gradient"),
        pytest.param(fft.dct, (6, 51), "f4", id="dct"),
        pytest.param(partial(fft.dst, type=1), (6, 50), "f8", id="dst"),
        pytest.param(partial(signal.stft, n_fft=51, hop_length=25), (6, 51), "f4", id="stft"),
        pytest.param(partial(signal.istft, n_fft=85), (6, 43, 3), "c8", id="istft"),
        pytest.param(signal.hilbert, (6, 51), "f4", id="hilbert"),
        pytest.param(partial(signal.resample, num=85, axis=1), (6, 51), "f8", id="resample"),
        pytest.param(
            partial(jaxops.fftconvolve, in2=np.ones((1, 5), "f4"), mode="circular", axes=1),
            (6, 51),
            "f4",
            id="convolution",
        ),
        pytest.param(
            partial(jaxops.fftconvolve, in2=np.ones((1, 2, 3)), mode="circular", axes=(1, 2)),
            (6, 7, 51),
            "f8",
            id="image convolution",
        ),
    ],
)
def test_operations_on_real_transforms(function, shape, dtype, implementation):
    assert_members_stay_apart(
        partial(function, implementation=implementation), random_values(shape, dtype)
    )
