"""Each step that a kernel can run, over its whole range, against NumPy and eager JAX."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from jax import lax
from support.rewriting import operations

import jaxops

pytestmark = pytest.mark.usefixtures("fuse_all")
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, -3.5, np.inf, -np.inf, np.nan]


def numbers(dtype, count=1536, seed=0):
    """Of every size that is not subnormal, with the special ones first."""
    rng, limits = np.random.default_rng(seed), jnp.finfo(dtype)
    wide = np.exp2(rng.uniform(limits.minexp + 1, limits.maxexp - 1, count))
    sizes = np.where(rng.random(count) < 0.4, wide, np.exp2(rng.uniform(-8, 8, count)))
    values = sizes * rng.choice([-1, 1], count)
    # The first hundred pairs of two seeds are all pairs of special numbers.
    values[:100] = np.tile(SPECIAL, 10) if seed % 2 else np.repeat(SPECIAL, 10)
    return values.astype(dtype)


def complex_numbers(dtype, seed=0):
    parts = [numbers(np.finfo(dtype).dtype, seed=2 * seed + part) for part in (0, 1)]
    values = np.stack(parts, -1).view(dtype)[:, 0]
    return np.r_[np.roll(values[:100], 37 * seed), values[100:]]


def in_a_kernel(step, arrays, precision, lines=16):
    """Makes the step follow a transform, whose values a `where` then hides."""

    def function(signal, never, *arrays):
        spectrum = jnp.fft.fft(signal).real
        first = arrays[0]
        if first.dtype.kind in "iub":
            return jnp.where(never, spectrum, step(*arrays))
        return step(jnp.where(never, spectrum.astype(first.dtype), first), *arrays[1:])

    arrays = [x.reshape(lines, -1) for x in arrays]
    arguments = (np.zeros(arrays[0].shape, precision), np.zeros(arrays[0].shape, bool), *arrays)
    fast = jax.jit(jaxops.accelerate(function))
    assert set(operations(fast, *arguments)) - {"reshape"} == {"jaxops_fused"}
    return lambda: np.asarray(fast(*arguments)).ravel()


def assert_within_ulps(actual, exact, ulps, note):
    """XLA's threads flush subnormal results to zero."""
    limits = jnp.finfo(actual.dtype)
    with np.errstate(all="ignore"):
        rounded = exact.astype(actual.dtype)
        error = abs(actual - exact) - ulps * limits.eps * abs(exact)
    is_right = (actual == rounded) | (error <= limits.tiny) | (np.isnan(actual) & np.isnan(exact))
    assert is_right.all(), (note, np.flatnonzero(~is_right), actual[~is_right], exact[~is_right])


def assert_same_values(actual, expected, note):
    assert actual.dtype == expected.dtype
    actual, expected = (
        x.astype(np.longdouble if x.itemsize > 2 else "f8") for x in (actual, expected)
    )
    np.testing.assert_array_equal(actual, expected, note)
    np.testing.assert_array_equal(
        np.signbit(actual[actual == 0]), np.signbit(expected[actual == 0]), note
    )


FUNCTIONS = {
    **{
        name: getattr(np, name)
        for name in ("exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "sqrt")
    },
    "erf": lambda x: scipy.special.erf(x.astype("f8")),
    "erfc": lambda x: scipy.special.erfc(x.astype("f8")),
    "logistic": scipy.special.expit,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "pow": np.power,
    "atan2": np.arctan2,
}


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_are_accurate(name, dtype, every_kernel_set):
    arrays = [numbers(dtype, seed=seed) for seed in range(1 + (name in ("pow", "atan2")))]
    with np.errstate(all="ignore"):
        exact = FUNCTIONS[name](*(x.astype(np.longdouble) for x in arrays))
    run = in_a_kernel(getattr(lax, name), arrays, dtype)
    # SciPy's own erfc loses digits far out in double precision.
    ulps = 600 if (name, dtype) == ("erfc", "f8") else 4
    for kernel_set in every_kernel_set():
        assert_within_ulps(run(), exact, ulps, kernel_set)


EXACT = {
    "sum and product": lambda a, b: jnp.where(a > 1, a + b, jnp.where(b > 1, a * b, a - b)),
    "quotient": lambda a, b: a / b,
    "extremes": lambda a, b: jnp.where(a < 1, lax.max(a, b), lax.min(a, b)),
    "minimum and clamp": lambda a, b: jnp.where(b < 1, lax.min(a, b), lax.clamp(-b, a, b)),
    "signs": lambda a, b: jnp.where(b < 0, lax.sign(a), -abs(a)),
    "floor": lambda a, b: jnp.floor(a),
    "ceiling": lambda a, b: jnp.ceil(a),
    "nearest": lambda a, b: jnp.round(a),
    "order": lambda a, b: ((a <= b) ^ (a >= 1)) | ((a == b) & ~lax.is_finite(a)),
    "difference": lambda a, b: (a != b) & a.astype(bool),
}


@pytest.mark.parametrize(
    ("dtype", "precision"),
    [("f4", "f4"), ("f8", "f8"), ("f4", "f8"), ("f2", "f4"), ("bfloat16", "f4")],
)
@pytest.mark.parametrize("name", EXACT)
def test_arithmetic_rounds_as_in_eager_mode(name, dtype, precision, every_kernel_set):
    arrays = [numbers(dtype, seed=seed) for seed in (0, 1)]
    expected = np.asarray(EXACT[name](*map(jnp.asarray, arrays)))
    # A GPU's XLA divides less exactly than a kernel in double precision does.
    if (name, precision, jax.default_backend()) == ("quotient", "f8", "gpu"):
        with np.errstate(all="ignore"):
            expected = np.divide(*arrays)
    run = in_a_kernel(EXACT[name], arrays, precision)
    for kernel_set in every_kernel_set():
        assert_same_values(run(), expected, kernel_set)


INTEGERS = ["i1", "u1", "i2", "u2", "i4", "u4", "i8"]
CASTS = [*itertools.product(["f4", "f8"], INTEGERS), ("f4", "f2"), ("f4", "bfloat16"), ("f8", "f4")]


@pytest.mark.parametrize("lines", [1, 16])
@pytest.mark.parametrize(("wide", "narrow"), CASTS)
def test_casts_round_and_saturate_as_in_eager_mode(wide, narrow, lines, every_kernel_set):
    x = numbers(wide)
    x[100:110] = [65519.996, 65520, 2**-25, 3 * 2**-25, 2**31, -(2**31), 2**63, 255.9, -0.9, 2049]
    there = np.asarray(jnp.asarray(x).astype(narrow))
    back = np.asarray(jnp.asarray(there).astype(wide))
    runs = [
        (in_a_kernel(lambda x: x.astype(narrow), [x], wide, lines), there),
        (in_a_kernel(lambda x: x.astype(narrow).astype(wide), [x], wide, lines), back),
        (in_a_kernel(lambda x: x.astype(wide), [there], wide, lines), back),
    ]
    for kernel_set, (run, expected) in ((s, r) for s in every_kernel_set() for r in runs):
        assert_same_values(run(), expected, kernel_set)


COMPLEX = {
    "abs": lambda a, b: abs(a),
    "exp": lambda a, b: jnp.exp(a),
    "quotient": lambda a, b: a / b,
    "product": lambda a, b: a * b,
    "square": lambda a, b: jnp.square(a),
    "inverse cube": lambda a, b: (a / abs(a)) ** -3,
}


@pytest.mark.skipif(jax.__version_info__ < (0, 12), reason="this XLA errs at the ends of the range")
@pytest.mark.parametrize("dtype", ["c8", "c16"])
@pytest.mark.parametrize("name", COMPLEX)
def test_complex_functions_agree_with_eager_mode(name, dtype, every_kernel_set):
    arrays = [complex_numbers(dtype, seed) for seed in (0, 1)]
    expected = np.asarray(COMPLEX[name](*map(jnp.asarray, arrays)))
    is_finite = np.isfinite(expected)
    run = in_a_kernel(COMPLEX[name], arrays, np.finfo(dtype).dtype)
    for kernel_set in every_kernel_set():
        actual = run()
        exact = expected[is_finite].astype(np.clongdouble)
        assert_within_ulps(actual[is_finite], exact.real if name == "abs" else exact, 8, kernel_set)
        assert not np.isfinite(actual[~is_finite]).any()


def test_a_nan_stays_in_its_line():
    x = np.ones((20, 32), "f4")
    x[7, 3] = np.nan
    result = jax.jit(jaxops.accelerate(lambda x: jnp.fft.irfft(jnp.fft.rfft(x * x) * 1j)))(x)
    assert np.isnan(result).any(1).tolist() == [line == 7 for line in range(20)]
