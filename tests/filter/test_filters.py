"""Tests lfilter, sosfilt and sosfiltfilt against SciPy."""

import itertools
import platform
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.signal
from jax.test_util import check_grads
from support import (
    IMPLEMENTATIONS,
    assert_close,
    assert_same_bits,
    custom_calls,
    on_cpu_devices,
    random_values,
    widened,
)
from support.filters import stable_polynomials, stable_sections

import jaxops
from jaxops.signal import lfilter, sosfilt, sosfiltfilt

both_implementations = pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
LONG = 70_001  # Both devices cut one signal of this length into partitions.


def assert_all_close(actual, expected, slack=10):
    for got, wanted in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert_close(got, wanted, slack=slack)


@both_implementations
@pytest.mark.parametrize(
    ("taps", "poles", "shape", "axis", "dtype"),
    [
        (1, 1, (50,), 0, "f4"),
        (3, 2, (3, 40), -1, "c8"),
        (2, 5, (40, 3), 0, "f8"),
        (12, 3, (2, 30, 5), 1, "c16"),
        (6, 6, (2, 3), 1, "f8"),
        (5, 0, (20, 2), 0, "f4"),
        (40, 0, (2, 3, 9), 2, "c16"),
        (1, 0, (2, 9), 1, "f8"),
    ],
    ids=str,
)
def test_lfilter(taps, poles, shape, axis, dtype, implementation):
    b, a = stable_polynomials(taps, poles, dtype)
    x, state_shape = random_values(shape, dtype), list(shape)
    state_shape[axis] = max(taps - 1, poles)
    for zi in (None, random_values(state_shape, dtype, seed=1)):
        result = lfilter(3 * b, 3 * a, x, axis, zi, implementation=implementation)
        assert jax.tree.leaves(result)[0].dtype == dtype
        assert_all_close(result, scipy.signal.lfilter(b, a, widened(x), axis, zi))


@both_implementations
@pytest.mark.parametrize(
    ("sections", "shape", "axis", "dtype"),
    [(1, (9,), 0, "c8"), (3, (40, 3), 0, "f4"), (7, (2, 70, 3), -2, "f8"), (4, (3, 1), 1, "c16")],
    ids=str,
)
def test_sosfilt(sections, shape, axis, dtype, implementation):
    sos, x, state_shape = stable_sections(sections, dtype), random_values(shape, dtype), list(shape)
    state_shape[axis] = 2
    for zi in (None, random_values((sections, *state_shape), dtype, seed=1)):
        result = sosfilt(sos, x, axis, zi, implementation=implementation)
        assert_all_close(result, scipy.signal.sosfilt(sos, widened(x), axis, zi))


@pytest.mark.parametrize("padtype", ["odd", "even", "constant", None])
@pytest.mark.parametrize("padlen", [None, 0, 7])
@pytest.mark.parametrize("order", [4, 5])
def test_sosfiltfilt(order, padlen, padtype):
    """A filter of odd order has a shorter default padding, which traced sections must find too."""
    sos, x = scipy.signal.butter(order, 0.2, output="sos"), 3 + random_values((2, 60, 3), "f8")
    expected = scipy.signal.sosfiltfilt(sos, x, 1, padtype, padlen)
    function = partial(sosfiltfilt, axis=1, padtype=padtype, padlen=padlen)
    assert_close(function(sos, x), expected, slack=10)
    assert_close(jax.jit(function)(sos, x), expected, slack=10)


def test_a_signal_can_be_filtered_in_pieces():
    sos, x = stable_sections(3, "f8"), random_values((2, LONG), "f8")
    state, pieces = np.zeros((3, 2, 2)), []
    for piece in np.split(x, [1, 1, 60_000], axis=1):
        y, state = sosfilt(sos, piece, zi=state)
        pieces.append(y)
    assert_close(np.concatenate(pieces, 1), scipy.signal.sosfilt(sos, x), slack=10)


def test_arguments_are_promoted_and_broadcast_as_in_scipy():
    x, zi = np.arange(12).reshape(3, 4), np.ones((1, 1))
    assert_all_close(lfilter(2, [1, -1], x, zi=zi), scipy.signal.lfilter(2, [1, -1], x, zi=zi))
    assert lfilter([1j], [1, 0.5], x.astype("f4")).dtype == "c16"
    assert sosfilt(np.float32([1, 0, 0, 1, 0, 0]), x.astype("i2")).dtype == "f4"
    assert lfilter([1, 1], 1, np.ones((0, 3))).shape == (0, 3)
    assert_same_bits(lfilter([1, 1], 1, np.ones((1, 0)), zi=zi)[1], zi)


HIGH_PASS = partial(scipy.signal.butter, Wn=20, btype="high", fs=48_000, output="sos")
HARD_FILTERS = {
    "high-pass": HIGH_PASS(2),
    "steep high-pass": HIGH_PASS(8),
    "low-pass": scipy.signal.butter(6, 40, fs=48_000, output="sos"),
    "narrow band": scipy.signal.ellip(4, 1, 60, (995, 1005), "band", fs=48_000, output="sos"),
    "notch": scipy.signal.cheby1(4, 1, (120, 190), "bandstop", fs=48_000, output="sos"),
    "integrator": [[1, 0, 0, 1, -1, 0]],
    "two integrators": [[1, 0, 0, 1, -1, 0]] * 2,
    "double integrator": [[1, 0, 0, 1, -2, 1]],
    "oscillator": [[1, 0, 0, 1, -2 * np.cos(0.01), 1]],
    "slowly unstable": [[1, 0, 0, 1, -1.00005, 0]],
    "unstable": [[1, 1, 0, 1, -1.9, 1.001]],
}


def assert_as_accurate_as_scipy(ours, theirs, coefficients, x):
    exact = theirs(*map(widened, coefficients), widened(x))
    errors = [np.linalg.norm(np.asarray(f(*coefficients, x)) - exact) for f in (ours, theirs)]
    assert errors[0] <= 4 * errors[1]


@pytest.mark.whole
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", HARD_FILTERS)
def test_partitions_cost_no_accuracy(name, dtype):
    """Several signals are used, since the error of an integrator is a single random walk."""
    noise = random_values((6, LONG), "f8")
    constant = np.broadcast_to(noise[:, :1], noise.shape)
    for x in (noise, constant, 1 + noise / 100, np.sin(np.arange(LONG) / 50 + constant)):
        sos = np.asarray(HARD_FILTERS[name], dtype)
        assert_as_accurate_as_scipy(sosfilt, scipy.signal.sosfilt, [sos], x.astype(dtype))


@pytest.mark.parametrize("name", ["high-pass", "narrow band"])
def test_a_constant_input_is_accurate_however_the_signal_is_cut(name):
    """All partitions make the same errors here, while SciPy's loop settles and stops making any."""
    sos = HARD_FILTERS[name].astype("f4")
    for length, value in itertools.product((6_000, 17_000, 200_000, 1_000_000), (1, 3.3)):
        x = np.full(length, value, "f4")
        assert_as_accurate_as_scipy(sosfilt, scipy.signal.sosfilt, [sos], x)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="SciPy may fuse multiply-adds elsewhere")
@pytest.mark.parametrize("order", [1, 2, 3, 9])
def test_short_signals_are_rounded_as_in_scipy(order):
    x, (b, a) = random_values((40, 30), "f4"), np.float32(scipy.signal.butter(order, 0.4))
    sos = np.float32(HIGH_PASS(order))
    np.testing.assert_array_equal(sosfilt(sos, x), scipy.signal.sosfilt(sos, x))
    if order != 2:
        np.testing.assert_array_equal(lfilter(b, a, x), scipy.signal.lfilter(b, a, x))


@pytest.mark.parametrize(
    ("cutoff", "dtype"), [(0.3, "f4"), (0.1, "f4"), (0.04, "f8"), (0.01, "f8")]
)
def test_clustered_poles_in_direct_form(cutoff, dtype):
    coefficients = [y.astype(dtype) for y in scipy.signal.butter(8, cutoff)]
    x = random_values((4, LONG), dtype)
    assert_as_accurate_as_scipy(lfilter, scipy.signal.lfilter, coefficients, x)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_an_integrator_sums_small_integers_exactly(dtype):
    x = (np.arange(LONG) % 7).astype(dtype)
    np.testing.assert_array_equal(lfilter(x[1], np.array([1, -1], dtype), x), x.cumsum())


def test_an_unstable_filter_stays_at_rest_until_it_has_input():
    x = np.zeros(LONG, "f4")
    x[-3] = 1
    assert lfilter(np.float32(1), np.float32([1, -2]), x).sum() == 7


@both_implementations
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_nan_reaches_only_later_samples_of_its_signal(value, implementation):
    function = partial(sosfilt, stable_sections(2, "f4"), implementation=implementation)
    x = random_values((3, LONG if implementation == "native" else 99), "f4")
    clean, place = np.array(function(x)), x.shape[1] * 2 // 3
    x[1, place] = value
    spoilt = np.array(function(x))
    assert not np.isfinite(spoilt[1, place:]).any()
    spoilt[1, place:] = clean[1, place:]
    assert_same_bits(spoilt, clean)


def test_a_nan_leaves_a_filter_without_feedback():
    y = lfilter([1, 1], 1, [1, np.nan, 1, 1])
    np.testing.assert_array_equal(y, [1, np.nan, np.nan, 2])


def test_a_filter_that_must_not_be_cut_leaves_the_others_alone():
    sos, x = np.stack([stable_sections(1, "f8", seed) for seed in range(3)]), np.ones(LONG)

    def with_gradient(sos):
        return sosfilt(sos, x), jax.grad(lambda sos: sosfilt(sos, x).sum())(sos)

    clean = jax.vmap(with_gradient)(sos)
    sos[1] = [1, 0, 0, 1, -1.001, 0]
    spoilt = jax.vmap(with_gradient)(sos)
    for got, wanted in zip(spoilt, clean, strict=True):
        assert_same_bits(got[::2], wanted[::2])
    assert_close(spoilt[0][1], scipy.signal.sosfilt(sos[1], x), slack=1000)
    assert np.isclose(spoilt[1][1, 0, 0], spoilt[0][1].sum(), rtol=1e-10)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("function", "dtype", "implementation"),
    [
        ("sosfilt", "f8", "native"),
        ("sosfilt", "c16", "xla"),
        ("lfilter", "c16", "native"),
        ("long lfilter", "f8", "native"),
        ("sosfiltfilt", "f8", "native"),
    ],
)
def test_derivatives_in_every_argument_to_second_order(function, dtype, implementation):
    options = {"axis": 0, "implementation": implementation}
    x, sos = random_values((16, 2), dtype), stable_sections(2, dtype)
    if function == "sosfiltfilt":
        call, arguments = partial(sosfiltfilt, **options), (sos, x)
    elif function == "sosfilt":
        arguments = sos, x, random_values((2, 2, 2), dtype, 1)
        call = lambda sos, x, zi: sosfilt(sos, x, zi=zi, **options)  # noqa: E731
    else:
        taps = 4 if function == "lfilter" else 45
        arguments = *stable_polynomials(taps, 2, dtype), x, random_values((taps - 1, 1), dtype, 1)
        call = lambda b, a, x, zi: lfilter(b, a, x, zi=zi, **options)  # noqa: E731
    check_grads(jax.jit(call), arguments, 2, eps=1e-6, atol=1e-5, rtol=1e-5)


def test_second_derivatives_through_the_transposed_filter():
    """The coefficients are constant in the inner gradient, which is thus a transposed filter."""

    def pulled(sos, cotangents):
        at_rest = jnp.zeros((9,)), jnp.zeros((2, 2))
        return jax.vjp(lambda x, zi: sosfilt(sos, x, zi=zi), *at_rest)[1](cotangents)

    cotangents = random_values((9,), "f8"), random_values((2, 2), "f8")
    check_grads(jax.jit(pulled), (stable_sections(2, "f8"), cotangents), 2, eps=1e-6)


def test_a_gradient_is_one_call_and_keeps_only_the_signal():
    sos, x = stable_sections(5, "f4"), random_values((3, 1000), "f4")
    y, pull_back = jax.vjp(sosfilt, sos, x)
    assert custom_calls(sosfilt, sos, x) == ["jaxops_filter"]
    assert custom_calls(pull_back, y) == ["jaxops_filter_gradient"]
    assert sum(residual.size for residual in jax.tree.leaves(pull_back)) < 1.1 * x.size
    (pushed,) = jax.linear_transpose(pull_back, y)((sos, x))
    assert_close(pushed, jax.jvp(sosfilt, (sos, x), (sos, x))[1], slack=10)


@pytest.mark.parametrize("lines", [1, 3, 40])
def test_a_gradient_needs_little_workspace(lines):
    sos, x = stable_sections(4, "f4"), jax.ShapeDtypeStruct((lines, 2**22), "f4")
    gradient = jax.jit(lambda sos, x: jax.vjp(sosfilt, sos, x)[1](x)).lower(sos, x).compile()
    assert gradient.memory_analysis().temp_size_in_bytes < 2 * 4 * x.size


def test_a_bank_of_filters_over_a_batch_of_signals():
    bank, x = np.stack([stable_sections(2, "f8", seed) for seed in range(3)]), np.eye(2, 50)
    filtered = jax.vmap(sosfilt, (0, None))
    assert_close(
        filtered(bank, x), np.stack([scipy.signal.sosfilt(sos, x) for sos in bank]), slack=5
    )
    check_grads(filtered, (bank, x), 1, eps=1e-6)


def test_a_traced_leading_coefficient_of_zero_gives_nan():
    x = np.ones(30)
    assert np.isnan(jax.jit(lfilter)(np.ones(2), np.arange(2.0), x)).all()
    assert np.isnan(jax.jit(lfilter)(np.ones(2), np.zeros(1), x)).all()
    for function in (sosfilt, sosfiltfilt):
        assert np.isnan(jax.jit(function)(np.array([1.0, 0, 0, 0, 1, 0]), x)).all()


SECTION = [1, 2, 1, 1, 0.5, 0.25]
BAD_CALLS = [
    (lambda x: lfilter([1], [0, 1], x), r"lfilter: a\[0\] must not be zero"),
    (lambda x: lfilter([], [1], x), r"b must be a vector of one or more.*\(0,\)"),
    (lambda x: lfilter([1], np.ones((2, 2)), x), r"a must be a vector.*jax.vmap"),
    (lambda x: lfilter([1], [1, 1], x, zi=[0.0]), r"zi must have shape \(2, 1\), got \(1,\)"),
    (lambda x: lfilter([1], [1, 1], x, zi=np.ones((3, 1))), r"zi must have shape \(2, 1\)"),
    (lambda x: lfilter([1], np.ones(2**18 + 2), x), "order must be at most 262144"),
    (lambda x: lfilter([1], [1, 1], x, axis=2), "lfilter: each axis must lie"),
    (lambda x: sosfilt(np.ones((2, 5)), x), r"sos must have shape \(sections, 6\).*\(2, 5\)"),
    (lambda x: sosfilt(np.ones((0, 6)), x), "one or more sections"),
    (lambda x: sosfilt([[1, 0, 0, 0, 1, 0]], x), r"sosfilt: a\[0\] of a section.*not be zero"),
    (lambda x: sosfilt(SECTION, x, zi=np.ones((1, 2))), r"zi must have shape \(1, 2, 2\)"),
    (lambda x: sosfiltfilt(SECTION, x), "longer than padlen, which is 9, got 9 samples"),
    (lambda x: sosfiltfilt(SECTION, x, padlen=-1), "padlen must not be negative"),
    (lambda x: sosfiltfilt(SECTION, x, padtype="zero"), "padtype must be one of"),
    (lambda x: sosfiltfilt([1, 0, 0, 1, -1, 0], x), "pole at z = 1"),
]


@pytest.mark.whole
@pytest.mark.parametrize(("call", "message"), BAD_CALLS, ids=[text for _, text in BAD_CALLS])
def test_bad_arguments(call, message):
    for function in (call, jax.jit(call)):
        with pytest.raises(ValueError, match=message):
            function(np.ones((2, 9)))


def every_function(sos, x):
    b, a = sos[0, :3], sos[0, 3:]
    y = sosfiltfilt(sos, lfilter(b, a, x)) + lfilter(b, a[:1], x)
    return (sosfilt(sos, y) ** 2).sum()


@on_cpu_devices
@pytest.mark.parametrize("accelerated", [False, True])
@pytest.mark.parametrize("mode", ["automatic", "explicit", "manual"])
def test_shared_coefficients_are_learned_from_a_sharded_batch(mode, accelerated):
    sos, x = stable_sections(2, "f4"), random_values((8, 40), "f4")
    kind = jax.sharding.AxisType.Explicit if mode == "explicit" else jax.sharding.AxisType.Auto
    mesh, loss = jax.make_mesh((4,), ("x",), (kind,)), every_function
    if mode == "manual":
        specs = {"in_specs": (jax.P(), jax.P("x")), "out_specs": jax.P()}
        loss = jax.shard_map(lambda *xs: jax.lax.psum(every_function(*xs), "x"), mesh=mesh, **specs)
    gradient = jax.grad(loss, (0, 1))
    gradient = jaxops.accelerate(gradient) if accelerated else gradient
    arguments = [
        jax.device_put(y, jax.NamedSharding(mesh, spec))
        for y, spec in [(sos, jax.P()), (x, jax.P("x"))]
    ]
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        compiled = jax.jit(gradient).lower(*arguments).compile()
    assert "all-gather" not in compiled.as_text()
    expected = jax.jit(jax.grad(every_function, (0, 1)))(widened(sos), widened(x))
    assert_all_close(compiled(*arguments), jax.device_get(expected))
