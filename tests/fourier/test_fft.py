import inspect
import itertools
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import (
    DTYPES,
    IMPLEMENTATIONS,
    assert_close,
    compiled_text,
    random_values,
    seeds,
    widened,
)

import jaxops

PRECISIONS = [np.float32, np.float64]
ONE_AXIS = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]
MANY_AXES = ["fftn", "ifftn", "rfftn", "irfftn"]


def input_for(name, shape, precision, seed=0):
    takes_real = name.startswith(("rfft", "ihfft"))
    return random_values(shape, precision if takes_real else np.result_type(precision, 1j), seed)


def check(name, x, implementation=None, **arguments):
    result = getattr(jaxops.fft, name)(x, **arguments, implementation=implementation)
    expected = getattr(np.fft, name)(widened(x), **arguments)
    assert_close(result, expected, f"{name} of {x.shape} {x.dtype} with {arguments}")


# The axes before and after the transformed one: rows, columns and a single line.
BATCHES = [((9,), ()), ((2,), (17,)), ((), ())]


def check_lengths(lengths, precision, sets, names=("ifft", "rfft", "irfft"), batches=BATCHES):
    calls = [
        (name, input_for(name, (*before, points, *after), precision), n, len(before))
        for n in lengths
        for name in names
        for points in [n // 2 + 1 if name == "irfft" else n]
        for before, after in batches
    ]
    transform_all = jax.jit(
        lambda xs: [
            getattr(jaxops.fft, name)(x, n, axis)
            for (name, _, n, axis), x in zip(calls, xs, strict=True)
        ]
    )
    expected = [getattr(np.fft, name)(widened(x), n, axis) for name, x, n, axis in calls]
    for kernels in sets():
        results = transform_all([x for _, x, _, _ in calls])
        for (name, x, n, _), result, want in zip(calls, results, expected, strict=True):
            assert_close(result, want, f"{name} {x.shape} n={n} on {kernels}")


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("first", range(1, 513, 32))
def test_every_short_length(first, precision, every_kernel_set):
    check_lengths(range(first, first + 32), precision, every_kernel_set)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(("names", "step"), [(("fft", "ifft"), 1), (("rfft", "irfft"), 2)])
def test_many_short_rows(names, step, precision, every_kernel_set):
    """The CPU transforms them as packed rows, and the leftover rows one at a time."""
    lengths = [step * n for n in range(4, 501) if 510510**9 % n == 0]
    check_lengths(lengths, precision, every_kernel_set, names, [((67,), ())])


@pytest.mark.parametrize("part", seeds(2))
def test_lengths_with_small_primes(part, every_kernel_set):
    """Each has its own radices. Sixteen parts cover them all up to 4096, in both precisions."""
    lengths = [n for n in range(513, 4097) if 30030**12 % n == 0]
    check_lengths(lengths[part // 2 % 8 :: 8], PRECISIONS[part % 2], every_kernel_set)


@pytest.mark.parametrize("precision", PRECISIONS)
def test_lengths_with_larger_primes(precision, every_kernel_set):
    """Several stages for primes, odd parts that need a chirp, and large primes among others."""
    lengths = [17 * 17 * 4, 17 * 19 * 23, 109 * 32, 3 * 5 * 127, 113 * 16, 113 * 27, 113 * 127]
    check_lengths(lengths, precision, every_kernel_set)


@pytest.mark.parametrize("precision", PRECISIONS)
def test_long_primes_side_by_side(precision, every_kernel_set):
    """One less than each is smooth, or has a prime that takes a matrix stage."""
    lengths = [769, 1361, 2 * 1009, 3 * 641, 12289, 65537]
    check_lengths(lengths, precision, every_kernel_set, ONE_AXIS[:4], [((), (17,))])


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(
    "n", [1000, 1009, 1024, 2187, 3125, 4095, 4096, 4099, 8192, 15015, 16384, 49951, 65536, 200000]
)
def test_longer_lengths(n, precision, every_kernel_set):
    batches = [((), ()), ((5,), ()), ((2,), (5,)), ((), (3,))]
    check_lengths([n], precision, every_kernel_set, ONE_AXIS[:4], batches)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("columns", [7, 26])
@pytest.mark.parametrize("rows", [4160, 4200, 4250])
def test_long_columns_too_few_for_the_workers(rows, columns, precision, every_kernel_set):
    """A CPU splits them unless they are padded, also where an earlier pass left them in place."""
    for _ in every_kernel_set():
        for name in MANY_AXES:
            check(name, input_for(name, (4200, columns), precision), s=(rows, columns), axes=(0, 1))


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("n", [2**20, 2 * 3**12, 720720])
def test_lines_beyond_the_cache(n, precision, every_kernel_set):
    check_lengths([n], precision, every_kernel_set, batches=[((), ())])


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
@pytest.mark.parametrize("norm", [None, "backward", "ortho", "forward"])
@pytest.mark.parametrize("name", ONE_AXIS)
def test_norms_with_cropping_and_padding(name, norm, implementation):
    x = input_for(name, (3, 12, 5), np.float64)
    for n in (None, 7, 34):
        check(name, x, implementation, n=n, axis=1, norm=norm)


@pytest.mark.parametrize("name", MANY_AXES)
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((17, 64, 48, 9), (1, 2)),
        ((40, 50, 60), (0, 1, 2)),
        ((8192, 40), (1, 0)),
        ((2, 5000, 10), (1, 2)),
        ((6, 20000), (0, 1)),
        ((30000, 3), (0, 1)),
        ((70, 1024), (0, 1)),
        ((16, 96, 130), (0, 1, 2)),
    ],
    ids=str,
)
def test_arrays_large_enough_for_threads(name, shape, axes, kernels):
    check(name, input_for(name, shape, np.float32), axes=axes)


@pytest.mark.parametrize("name", MANY_AXES)
def test_short_columns_in_place_that_fill_no_whole_vectors(name, kernels):
    """The last vector overlaps the one before, whose results must not be transformed again."""
    for precision, rows in itertools.product(PRECISIONS, (5, 16, 40)):
        check(name, input_for(name, (rows, 37), precision))


PAST_L2 = 9 * 10**6  # Complex points, of which an H200's L2 holds 7.9 million.


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("height", "channels"), [*itertools.product([64, 128, 256, 512, 1024], [1, 4]), (128, 64)]
)
@pytest.mark.parametrize("name", ["fftn", "rfftn", "irfftn"])
def test_every_tile_of_chained_passes(name, height, channels):
    width = min(2**16 // height, 2**12 // channels, 1024 if name == "fftn" else 512)
    points = {"fftn": width, "rfftn": 2 * width, "irfftn": width + 1}[name]
    plane = input_for(name, (1, height, points, channels), np.float32)
    factors = random_values((PAST_L2 // (height * width * channels) + 1, 1, 1, 1), np.float32)
    x = jnp.multiply(factors, plane)
    assert "through L2" in jaxops.fft.describe_plan(name, x, axes=(1, 2), platform="cuda")
    expected = factors * getattr(np.fft, name)(widened(plane), axes=(1, 2))
    assert_close(getattr(jaxops.fft, name)(x, axes=(1, 2)), expected)


@pytest.mark.cuda
@pytest.mark.parametrize("channels", [1, 4])
def test_longest_real_tile_of_chained_passes(channels):
    """Its planes fit L2 only if the spectrum is cropped."""
    where = {"s": (64, 2048), "axes": (1, 2)}
    plane = random_values((1, 64, 512, channels), np.complex64)
    factors = random_values((PAST_L2 // plane.size + 1, 1, 1, 1), np.float32)
    x = jnp.multiply(factors, plane)
    assert "through L2" in jaxops.fft.describe_plan("irfftn", x, **where, platform="cuda")
    result, pull_back = jax.vjp(lambda x: jaxops.fft.irfftn(x, **where), x)
    expected = np.fft.irfftn(widened(plane), **where)
    assert_close(result, factors * expected)

    pulled = np.fft.rfftn(expected, **where, norm="forward")[:, :, :512].conj()
    pulled[:, :, 1:] *= 2
    assert_close(pull_back(result)[0], factors * pulled)


@pytest.mark.parametrize("name", ["fft2", "ifft2", "rfft2", "irfft2", *MANY_AXES])
def test_default_axes(name):
    x = input_for(name, (3, 4, 6), np.float64)
    check(name, x)
    transform = getattr(jaxops.fft, name)
    assert_close(transform(x, s=(-1, 5)), getattr(np.fft, name)(widened(x), (4, 5), (1, 2)))


def test_every_name_has_the_signature_of_jax():
    for name in (name for name in dir(jnp.fft) if not name.startswith("_")):
        ours, theirs = (
            [
                (p.name, p.kind, p.default)
                for p in inspect.signature(getattr(module, name)).parameters.values()
            ]
            for module in (jaxops.fft, jnp.fft)
        )
        assert [p for p in ours if p[0] != "implementation"] == theirs, name


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize("name", ONE_AXIS)
def test_result_dtypes_are_those_of_jax(name, x64):
    with jax.enable_x64(x64):
        for dtype in DTYPES:
            if dtype.kind == "c" and name in ("rfft", "ihfft"):
                continue
            x = np.ones(4, dtype)
            is_narrow_float = jnp.issubdtype(dtype, jnp.floating) and dtype.itemsize < 4
            expected = jax.eval_shape(
                getattr(jnp.fft, name), np.float32(x) if is_narrow_float else x
            )
            assert jax.eval_shape(getattr(jaxops.fft, name), x).dtype == expected.dtype, dtype


@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16, jnp.int32])
def test_narrow_input_is_computed_in_single_precision(dtype):
    check("rfft", (9 * random_values((3, 20), np.float32)).astype(dtype))


@pytest.mark.parametrize(
    ("name", "x", "arguments", "expected"),
    [
        ("irfft2", [[2 + 1j, 1], [0, 3j]], {}, [[0.75, 0.25], [0.75, 0.25]]),
        ("irfft", [8192 + 50j] + [0] * 4096, {}, np.ones(8192)),
        ("ifft", [3 + 0j, 0, 0], {}, np.ones(3)),
        ("rfft", [1.0], {"n": 49951}, np.ones(24976)),
        ("rfft", [1, 0, 2, 5, 7, 9], {"n": 4}, [8, -1 + 5j, -2]),
        ("irfft", [4, 2j], {"n": 4}, [1, 0, 1, 2]),
        ("irfft", [5, 1 + 1j, 2], {"n": 1}, [5]),
        ("rfft", [2, 0], {"n": 4, "norm": "ortho"}, [1, 1, 1]),
    ],
)
def test_inputs_that_have_broken_other_libraries(name, x, arguments, expected):
    x = jnp.array(x)
    for _ in range(3):
        assert_close(getattr(jaxops.fft, name)(x, **arguments), np.asarray(expected, complex))


@pytest.mark.parametrize("bins", [513, 510])
def test_irfft_ignores_imaginary_dc_and_nyquist(bins):
    check("irfft", random_values((2048, bins), np.complex64))


def test_transpose_of_irfft():
    transposed = jax.linear_transpose(lambda x: jaxops.fft.irfft(x, n=4), np.zeros(3, complex))
    assert_close(transposed(np.array([0.0, 4, 0, 0]))[0], np.array([1, 2j, -1]))


@pytest.mark.parametrize("name", ["fft", "rfft", "irfft"])
@pytest.mark.parametrize(("shape", "axis"), [((15, 15), 0), ((15, 15), 1), ((16, 128), 1)])
def test_a_nan_stays_in_its_line(name, shape, axis):
    x = input_for(name, shape, np.float32)
    x[3, 3] = np.nan
    lines = np.isnan(getattr(jaxops.fft, name)(x, axis=axis, norm="ortho")).any(axis)
    assert np.flatnonzero(lines).tolist() == [3]


def test_empty_arrays():
    assert jaxops.fft.rfft(np.ones((0, 6))).shape == (0, 4)
    assert jaxops.fft.fft(np.ones((2, 0))).shape == (2, 0)
    assert jaxops.fft.fft(np.ones(0), n=3).tolist() == [0, 0, 0]
    assert jaxops.fft.fftn(np.ones(2), axes=()).tolist() == [1 + 0j, 1 + 0j]


@pytest.mark.parametrize("dtype", ["i4", "f4", "f8", "c8"])
@pytest.mark.parametrize("name", MANY_AXES)
def test_no_axes_gives_the_dtype_of_a_transform(name, dtype):
    x = random_values((3,), dtype)
    x = x.real if name == "rfftn" else x
    result = getattr(jaxops.fft, name)(x, axes=())
    assert result.dtype == jax.eval_shape(getattr(jnp.fft, name), x).dtype
    np.testing.assert_array_equal(result, x.real if name == "irfftn" else x)


@pytest.mark.parametrize("name", MANY_AXES)
def test_xla_lowering_over_more_axes_than_xla_takes(name):
    x = input_for(name, (3, 2, 4, 3, 5), np.float64)
    check(name, x, "xla", s=(4, 2, 3, 3, 4), axes=(4, 1, 0, 3, 2))


@pytest.mark.parametrize("module", [jaxops.fft, jaxops.distributed])
def test_public_modules_hold_only_their_public_names(module):
    assert [name for name in dir(module) if not name.startswith("__")] == module.__all__


def test_threads_share_a_plan():
    def direct_current(t):
        return [complex(jaxops.fft.fft(jnp.full(4099, t, complex))[0]) for _ in range(20)]

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(direct_current, range(8)))
    assert_close(np.array(results), np.outer(np.arange(8), np.full(20, 4099 + 0j)))


@pytest.mark.parametrize("name", MANY_AXES)
def test_nothing_but_the_call_surrounds_a_transform_or_its_gradient(name):
    def transform(x):
        return getattr(jaxops.fft, name)(x, s=(12, 6), axes=(2, 0), norm="ortho")

    x = random_values((8, 3, 2, 10), np.complex64 if name == "irfftn" else np.float32)
    y, pull_back = jax.vjp(jax.vmap(transform, 1, 1), x)
    for text in (compiled_text(jax.vmap(transform, 1, 1), x), compiled_text(pull_back, y)):
        assert text.count("custom_call_target") == 1
        assert not any(f" {op}(" in text for op in ("fusion", "transpose", "copy", "pad"))
