"""Tests the values and dtypes of correlate by each method, against SciPy."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.signal
from support import (
    IMPLEMENTATIONS,
    assert_adjoint,
    assert_close,
    assert_same_bits,
    custom_calls,
    on_cpu_devices,
    random_bits,
    random_values,
)

import jaxops
from jaxops.signal import correlate

both_methods = pytest.mark.parametrize("method", ["direct", "fft"])


@both_methods
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize(
    ("first", "second", "dtype"),
    [
        ((), (), "c16"),
        ((9,), (4,), "f4"),
        ((4,), (9,), "c8"),
        ((3,), (8,), "f8"),
        ((70,), (68,), "c16"),
        ((50_001,), (20,), "f4"),
        ((8, 7), (6, 6), "c16"),
        ((2, 1), (5, 4), "f8"),
        ((5, 6, 4), (5, 5, 4), "f4"),
    ],
    ids=str,
)
def test_values(first, second, dtype, mode, method):
    a, b = random_values(first, dtype), random_values(second, dtype, seed=1)
    expected = np.asarray(scipy.signal.correlate(a, b, mode, "direct"))
    actual = correlate(a, b, mode, method)
    assert actual.dtype == expected.dtype
    assert_close(actual, expected, slack=10)


@pytest.mark.parametrize("method", ["auto", "direct"])
@pytest.mark.parametrize("spike", [1e9, np.inf, np.nan])
def test_a_spike_reaches_only_the_sums_that_hold_it(spike, method):
    x, taps = np.ones(1000, "f4"), np.ones(3, "f4")
    x[500] = spike
    np.testing.assert_array_equal(correlate(x, taps, method=method), np.correlate(x, taps, "full"))


def test_padding_never_meets_a_tap():
    x, taps = np.arange(1.0, 5), np.array([np.inf, 1])
    np.testing.assert_array_equal(correlate(x, taps), np.correlate(x, taps, "full"))


def test_the_direct_sum_keeps_every_bit_of_single_precision():
    x, taps = np.full((40, 40), 2**17 + 1, "f4"), np.ones((8, 8), "f4")
    assert_same_bits(correlate(x, taps, "valid", "direct"), np.full((33, 33), 2**23 + 64, "f4"))


@pytest.mark.parametrize(
    ("first", "second", "mode", "method"),
    [
        ((100_000,), (100,), "full", "direct"),
        ((100_000,), (2000,), "full", "fft"),
        ((100_000,), (99_990,), "valid", "direct"),
        ((20, 20), (3, 3), "same", "direct"),
        ((300, 300), (9, 9), "same", "fft"),
    ],
    ids=str,
)
def test_auto_picks_as_scipy_does(first, second, mode, method):
    a, b = np.ones(first, "f4"), np.ones(second, "f4")
    assert scipy.signal.choose_conv_method(a, b, mode) == method
    assert bool(custom_calls(partial(correlate, mode=mode), a, b)) == (method == "fft")


@pytest.mark.parametrize("method", ["auto", "direct", "fft"])
def test_integers_beyond_single_precision(method):
    with jax.enable_x64(False):
        result = correlate([5001, 3, 1], [7001, 1], method=method)
    assert_same_bits(result, np.int32([5001, 35012004, 21004, 7001]))


@both_methods
@pytest.mark.parametrize(
    ("first", "second", "dtype", "mode"),
    [
        ((300,), (40,), "i1", "same"),
        ((9000,), (5000,), "i4", "full"),
        ((200,), (199,), "u2", "valid"),
        ((12, 9), (4, 5), "u4", "same"),
        ((50,), (70,), "i8", "full"),
        ((50,), (7,), "u8", "valid"),
    ],
    ids=str,
)
def test_integers_overflow_as_scipys_direct_sum(first, second, dtype, mode, method):
    a, b = random_bits(first, dtype), random_bits(second, dtype, seed=1)
    with jax.enable_x64(a.itemsize == 8):
        result = correlate(a, b, mode, method)
    assert_same_bits(result, scipy.signal.correlate(a, b, mode, "direct"))


def test_the_largest_digits_stay_exact_in_a_long_fft():
    minus_ones = np.full(1 << 17, -1, "i4")
    overlaps = np.arange(1, 1 << 18, dtype="i4")
    assert_same_bits(correlate(minus_ones, minus_ones), np.minimum(overlaps, overlaps[::-1]))


@both_methods
@pytest.mark.parametrize("mode", ["full", "valid"])
def test_booleans(mode, method):
    a, b = random_values((2, 300), "f4") > 1.7
    assert_same_bits(correlate(a, b[2:], mode, method), np.correlate(a, b[2:], mode))


@both_methods
@pytest.mark.parametrize(
    "dtypes", ["f2 f2", "i4 f4", "i2 f4", "u1 i1", "bool i2", "u8 i8", "f8 c8", "i1 f2"]
)
def test_dtypes_are_scipys(dtypes, method):
    a, b = (np.arange(5).astype(dtype) for dtype in dtypes.split())
    expected = scipy.signal.correlate(a, b)
    with jax.numpy_dtype_promotion("strict"):
        actual = correlate(a, b, method=method)
    assert actual.dtype == expected.dtype
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_half_precision_is_summed_in_single():
    ones = jnp.ones(600, jnp.bfloat16)
    result = correlate(ones, ones.astype("i4"), method="direct")
    assert (result.dtype, result[599]) == (jnp.bfloat16, 600)


def test_empty_arrays():
    assert_same_bits(correlate(np.ones(3, "i2"), np.ones(0, "i2"), "same"), np.zeros(3, "i2"))


@pytest.mark.parametrize(
    ("first", "second", "mode"),
    [((30,), (3,), "same"), ((9, 8), (6, 7), "full"), ((60,), (61,), "valid")],
    ids=str,
)
def test_the_direct_sum_batches_and_differentiates(first, second, mode):
    a, b = random_values((2, *first), "c16"), random_values((2, *second), "c16", seed=1)
    direct = partial(correlate, mode=mode, method="direct")
    expected = [scipy.signal.correlate(x, y, mode) for x, y in zip(a, b, strict=True)]
    assert_close(jax.vmap(direct)(a, b), np.array(expected), slack=10)
    assert_adjoint(direct, a[0], b[0])


def test_the_direct_sums_gradient_stores_no_slice_for_each_tap():
    x, taps = (jax.ShapeDtypeStruct((size,), "f4") for size in (100_000, 2000))
    gradient = jax.grad(lambda x, taps: (correlate(x, taps, method="direct") ** 2).sum(), (0, 1))
    memory = jax.jit(gradient).lower(x, taps).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 100 * x.size * x.dtype.itemsize


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
def test_integer_ffts_batch_without_64_bit_types(implementation):
    a, b = random_bits((3, 90), "i4"), random_bits((20,), "i4", seed=1)
    batched = jax.vmap(partial(correlate, method="fft", implementation=implementation), (0, None))
    with jax.enable_x64(False):
        result = jax.jit(jaxops.accelerate(batched))(a, b)
    assert_same_bits(result, [np.correlate(x, b, "full") for x in a])


@on_cpu_devices
@both_methods
@pytest.mark.parametrize("dtype", ["i4", "f8"])
def test_a_sharded_batch(dtype, method):
    a, b = (np.arange(size).astype(dtype) % 7 for size in (200, 40))
    a = a.reshape(4, 50)
    expected = [np.correlate(x, b, "full") for x in a]
    batched = jax.vmap(partial(correlate, method=method), (0, None))
    with jax.set_mesh(jax.make_mesh((2,), ("x",), axis_types=(jax.sharding.AxisType.Explicit,))):
        for function in (batched, jax.shard_map(batched, out_specs=jax.P("x"))):
            result = jax.jit(function)(jax.device_put(a, jax.P("x")), jnp.asarray(b))
            np.testing.assert_allclose(result, expected, atol=1e-10)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: correlate(x, x, "causal"), "correlate: mode must be one of"),
        (lambda x: correlate(x, x, method="fast"), "correlate: method must be one of"),
        (lambda x: correlate(x, x[None]), "correlate: in1 and in2 must have the same rank"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(np.ones(100))
