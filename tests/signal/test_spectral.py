"""Tests hilbert, resample and czt against SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.signal
from support import assert_adjoint, assert_close, custom_calls, random_values

from jaxops import signal


def assert_as_scipy(name, x, *arguments, slack=10, **options):
    wide = x.astype("c16" if x.dtype.kind == "c" else "f8")
    expected = getattr(scipy.signal, name)(wide, *arguments, **options)
    actual = getattr(signal, name)(x, *arguments, **options)
    assert actual.dtype.kind == expected.dtype.kind
    assert jnp.finfo(actual.dtype).bits == (64 if x.real.itemsize == 8 else 32)
    assert_close(actual, expected, slack=slack)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
@pytest.mark.parametrize(
    ("size", "axis"), [(None, -1), (None, 0), (1, 1), (2, 0), (17, 1), (40, -2)]
)
def test_hilbert(size, axis, dtype):
    assert_as_scipy("hilbert", (9 * random_values((21, 24), "f8")).astype(dtype), size, axis)


@pytest.mark.parametrize(
    ("dtype", "domain"), [("f8", "time"), ("c8", "time"), ("c16", "freq"), ("f4", "freq")]
)
@pytest.mark.parametrize(
    ("size", "num"),
    [
        (1, 4),
        (2, 1),
        (5, 2),
        (2, 5),
        (16, 16),
        (15, 15),
        (16, 24),
        (24, 16),
        (15, 20),
        (20, 15),
        (21, 10),
    ],
)
def test_resample(size, num, dtype, domain):
    assert_as_scipy("resample", random_values((3, size, 2), dtype), num, axis=1, domain=domain)


@pytest.mark.parametrize("dtype", ["f8", "c16"])
@pytest.mark.parametrize("size", [20, 21])
def test_resample_with_windows(size, dtype):
    for window in ("hann", ("kaiser", 3), 4.0, np.linspace(0, 1, size), lambda f: np.exp(-f)):
        assert_as_scipy("resample", random_values((size, 3), dtype), 30, window=window)


def test_resample_casts_its_window_and_keeps_the_step_of_late_times():
    x = random_values((4800,), "f4")
    with jax.enable_x64(False), jax.numpy_dtype_promotion("strict"):
        y, t = signal.resample(x, 1600, 100 + np.arange(4800) / 48000, window=np.ones(4800, bool))
        assert signal.resample(x, 3, jnp.arange(4800))[1].tolist() == [0, 1600, 3200]
    assert_close(y, scipy.signal.resample(x.astype("f8"), 1600))
    assert_close(t, 100 + np.arange(1600) / 16000)


def test_resample_splits_the_nyquist_bin_and_gives_new_times():
    y, t = signal.resample([1, -1, 1, -1], 8, [2, 4, 6, 8])
    np.testing.assert_allclose(y, [1, 0, -1, 0, 1, 0, -1, 0], atol=1e-15)
    assert t.tolist() == list(range(2, 10))


@pytest.mark.parametrize("dtype", ["f4", "c16"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"m": 1},
        {"m": 50, "axis": 0},
        {"w": np.exp(-0.02j), "a": np.exp(0.3j)},
        {"m": 9, "w": 0.999 - 0.02j, "a": 1.01},
        {"w": -1 + 0j},
    ],
)
def test_czt(options, dtype):
    assert_as_scipy(
        "czt",
        random_values((1 + 12 * ("axis" in options), 30), dtype),
        slack=500 if dtype == "c16" else 2,
        **options,
    )


@pytest.mark.parametrize("options", [{}, {"m": 3000, "w": np.exp(-1e-5j), "a": np.exp(1j)}])
def test_czt_keeps_its_accuracy_in_single_precision(options):
    assert_as_scipy("czt", random_values((100_000,), "c8"), slack=1, **options)


@pytest.mark.parametrize(
    "function",
    [signal.hilbert, lambda x: signal.resample(x, 96, axis=-1), lambda x: signal.czt(x, 65)],
)
def test_each_is_one_kernel_and_differentiates(function):
    x = random_values((3, 40, 64), "f8")
    assert custom_calls(jax.vmap(function), x) == ["jaxops_fused"]
    assert_adjoint(function, x)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: signal.hilbert(x + 1j), "hilbert: x must be real"),
        (lambda x: signal.hilbert(x, 0), "hilbert: N must be positive, got 0"),
        (lambda x: signal.hilbert(x, axis=1), "hilbert: each axis must lie in"),
        (lambda x: signal.resample(x, 2.5), "resample: num must be a static integer"),
        (lambda x: signal.resample(x[:0], 2), "resample: the length of x must be positive"),
        (lambda x: signal.resample(x, 2, domain="space"), "resample: domain must be one of"),
        (lambda x: signal.resample(x, 2, window=x[:3]), "resample: window must have shape"),
        (lambda x: signal.resample(x, 2, x[:1]), "resample: t must be a vector"),
        (lambda x: signal.czt(x, 0), "czt: m must be positive"),
        (lambda x: signal.czt(x, w=0), "czt: w must be finite and not zero"),
        (lambda x: signal.czt(x, w=2), "czt: with w=.* overflow"),
        (lambda x: jax.jit(lambda a: signal.czt(x, a=a))(1j), "czt: a must be a static number"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(np.ones(100))
