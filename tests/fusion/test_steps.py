"""Each step that a kernel can run, over its whole range, against NumPy and eager JAX."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from jax import lax
from support import random_values
from support.rewriting import dumped, inputs, operations

import jaxops

pytestmark = pytest.mark.usefixtures("fuse_all")
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, -3.5, np.inf, -np.inf, np.nan]


def numbers(dtype, count=1536, seed=0):
    """Returns numbers of every size that is not subnormal, with the special ones first."""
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
        for name in ("exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "sqrt", "cbrt")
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


@pytest.mark.parametrize("exponent", [-1.0, 1.0, 2.0, 3.0, 4.0, 5.0, 0.5])
def test_constant_powers_are_accurate(exponent, every_kernel_set):
    x = numbers("f4")
    with np.errstate(all="ignore"):
        exact = np.power(x.astype(np.longdouble), np.full(x.shape, exponent))
    run = in_a_kernel(lambda x: lax.pow(x, np.float32(exponent)), [x], "f4")
    for kernel_set in every_kernel_set():
        assert_within_ulps(run(), exact, 4, kernel_set)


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


def whole_numbers(dtype, seed):
    """Returns integers of every size, with all pairs of the extreme and the small ones first."""
    rng, limits = np.random.default_rng(seed), np.iinfo(dtype)
    values = rng.integers(limits.min, limits.max, 1536, dtype, endpoint=True)
    values >>= rng.integers(0, limits.bits, 1536).astype(dtype)
    special = np.array([limits.min, limits.min + 1, limits.max, 0, 1, 2, 7, -1, -2, -7])
    values[:100] = (np.tile(special, 10) if seed % 2 else np.repeat(special, 10)).astype(dtype)
    return values


OF_INTEGERS = {
    "ring": lambda a, b: (a + b) * (a - b) + (-a) ** 3,
    "quotient": lax.div,
    "remainder": lax.rem,
    "floor division": lambda a, b: a // b + a % b,
    "bits": lambda a, b: (a & b) ^ (~a | b),
    "order": lambda a, b: jnp.where((a < b) ^ (a == 7), jnp.maximum(a, b), jnp.minimum(a, b)),
    "other orders": lambda a, b: (a <= b).astype(a.dtype) - ((a >= 1) == ((a != b) & (a > b))),
    "signs": lambda a, b: abs(a) + lax.sign(b),
    "casts": lambda a, b: a.astype("i1") + b.astype("u1").astype("i2") * a.astype(bool),
}


@pytest.mark.parametrize(
    ("dtype", "precision"),
    [("i4", "f4"), ("i1", "f4"), ("u2", "f4"), ("i8", "f8"), ("i4", "f8"), ("u4", "f8")],
)
@pytest.mark.parametrize("name", OF_INTEGERS)
def test_integer_arithmetic_wraps_as_in_eager_mode(name, dtype, precision, every_kernel_set):
    def function(signal, a, b):
        is_never = jnp.fft.fft(signal).real > 1
        return OF_INTEGERS[name](jnp.where(is_never, b, a), b)

    a, b = (whole_numbers(dtype, seed).reshape(16, -1) for seed in (0, 1))
    arguments, fast = (np.zeros(a.shape, precision), a, b), jax.jit(jaxops.accelerate(function))
    assert operations(fast, *arguments) == {"jaxops_fused": 1}
    expected = np.asarray(OF_INTEGERS[name](jnp.asarray(a), jnp.asarray(b)))
    for kernel_set in every_kernel_set():
        np.testing.assert_array_equal(fast(*arguments), expected, kernel_set, strict=True)


@pytest.mark.parametrize("precision", ["f4", "f8"])
@pytest.mark.parametrize("lines", [1, 20])
def test_integers_keep_their_bits_across_a_transform(precision, lines, every_kernel_set):
    """As floats, their bits would be subnormal numbers and NaNs."""

    def function(signal, counts):
        spectrum = jnp.fft.fft(signal)
        kept = counts + (spectrum.real > 1)
        return kept * (jnp.fft.ifft(spectrum * kept.astype(precision)).real == 0)

    counts = whole_numbers(precision.replace("f", "i"), 1)[: 64 * lines].reshape(lines, 64)
    arguments, fast = (
        (np.zeros(counts.shape, precision), counts),
        jax.jit(jaxops.accelerate(function)),
    )
    assert set(operations(fast, *arguments)) - {"reshape"} == {"jaxops_fused"}
    for kernel_set in every_kernel_set():
        np.testing.assert_array_equal(fast(*arguments), counts, kernel_set)


@pytest.mark.parametrize("dtype", ["i4", "i8", "f4"])
@pytest.mark.parametrize(
    ("shape", "axis"), [((1, 1, 45), 2), ((3, 5, 16), 2), ((2, 12, 37), 1), ((9, 3, 200), 0)]
)
def test_iotas_are_computed_and_not_loaded(shape, axis, dtype, every_kernel_set):
    def function(x):
        i, j, k = (lax.broadcasted_iota(dtype, shape, n) for n in range(3))
        terms = (jnp.flip(i), jnp.roll(j, 2, axis), k)
        return jnp.fft.fft(x, axis=axis).real + sum(
            y.astype("f4") * 10**n for n, y in enumerate(terms)
        )

    x, fast = np.zeros(shape, "f4"), jax.jit(jaxops.accelerate(function))
    assert "iota" not in fast.lower(x).as_text()
    for kernel_set in every_kernel_set():
        np.testing.assert_array_equal(fast(x), function(x), kernel_set)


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


@pytest.mark.parametrize("dtype", ["c8", "c16"])
@pytest.mark.parametrize("name", ["sqrt", "rsqrt", "log", "sign", "angle"])
def test_complex_functions_are_accurate(name, dtype, every_kernel_set):
    z = complex_numbers(dtype)
    z[100:140] = np.exp(1j * np.linspace(-3, 3, 40)) * np.linspace(0.7, 1.4, 40)
    with np.errstate(all="ignore"):
        wide = z.astype(np.clongdouble)
        exact = 1 / np.sqrt(wide) if name == "rsqrt" else getattr(np, name)(wide)
    run = in_a_kernel(getattr(lax, name, jnp.angle), [z], np.finfo(dtype).dtype)
    is_checked = np.isfinite(z) & np.isfinite(exact)
    for kernel_set in every_kernel_set():
        actual = run()
        assert_within_ulps(actual[is_checked], exact[is_checked], 4, kernel_set)
        assert not np.isfinite(actual[~np.isfinite(exact) & ~np.isinf(z)]).any()


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_complex_powers(dtype, every_kernel_set):
    z, w = (random_values([1536], dtype, seed) for seed in (0, 1))
    z[:3], w[:5] = 0, [0, 2, 0.5 + 1j, 0, 2]
    run = in_a_kernel(lax.pow, [z, w], np.finfo(dtype).dtype)
    exact = np.r_[1, 0, 0, z[3:].astype(np.clongdouble) ** w[3:]]
    for kernel_set in every_kernel_set():
        assert_within_ulps(run(), exact, 40, kernel_set)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_sinc(dtype, every_kernel_set):
    x = np.r_[0, 1, -2, 5 * random_values([1533], dtype)].astype(dtype)
    run = in_a_kernel(jnp.sinc, [x], dtype)
    for _ in every_kernel_set():
        np.testing.assert_allclose(run(), np.sinc(x.astype("f8")), 0, 4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", ["c8", "c16"])
@pytest.mark.parametrize("power", [1, 2])
def test_the_gradient_of_a_magnitude_keeps_its_range(power, dtype, every_kernel_set):
    z = complex_numbers(dtype)
    z[~np.isfinite(z) | (abs(z.astype(np.clongdouble)) > np.finfo(dtype).max / 4)] = 0
    wide = z.astype(np.clongdouble)
    exact = power * wide.conj() * np.where(z == 0, 1, abs(wide)) ** (power - 2)
    run = in_a_kernel(jax.grad(lambda z: (abs(z) ** power).sum()), [z], np.finfo(dtype).dtype)
    for kernel_set in every_kernel_set():
        assert_within_ulps(run(), exact, 4, kernel_set)


def test_a_squared_magnitude_and_its_gradient_take_few_instructions():
    def function(z, weights):
        return jax.value_and_grad(lambda y: (weights * abs(y) ** 2).sum())(jnp.fft.fft(z))

    (text,) = dumped(function, *inputs("64 64 c8", "64 64 f4"), files="*jaxops_*.txt")
    assert "abs" not in text and "divide" not in text and text.count(" = ") < 20


def test_a_nan_stays_in_its_line():
    x = np.ones((20, 32), "f4")
    x[7, 3] = np.nan
    result = jax.jit(jaxops.accelerate(lambda x: jnp.fft.irfft(jnp.fft.rfft(x * x) * 1j)))(x)
    assert np.isnan(result).any(1).tolist() == [line == 7 for line in range(20)]
