"""Programs whose answer rests on XLA's own arithmetic: masks, constants, ranges and signs."""

import inspect
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import assert_close
from support.rewriting import inputs, operations

import jaxops

fft = jnp.fft
(X,) = inputs("64 64 f4")
K2 = np.where(np.arange(64 * 64).reshape(64, 64) == 0, 0, abs(X) + 1).astype("f4")


@pytest.fixture(autouse=True)
def _single_precision():
    with jax.enable_x64(False):
        yield


def assert_as_jit(function, *arguments, outside=lambda f: f):
    """The oracle runs on the same device, whose XLA may round constants in its own way."""
    expected, actual = (
        jax.tree.leaves(jax.jit(outside(f))(*arguments))
        for f in (function, jaxops.accelerate(function))
    )
    for y, wanted in zip(actual, expected, strict=True):
        assert np.isfinite(wanted).all() and y.dtype == wanted.dtype
        assert_close(y, np.asarray(wanted), slack=20)


def as_floats(k2):
    return (k2 != 0).astype("f4")


WITH_A_CONSTANT = jax.jit(lambda mask, y: fft.fft(mask * y) * np.arange(64, dtype="f4"))
MASKED = {
    "before": lambda x, k2: fft.fft(x * ((k2 != 0) * (1 / k2))),
    "on the right": lambda x, k2: fft.fft(x / k2 * (k2 != 0)),
    "between": lambda x, k2: fft.ifft2((k2 != 0) * (fft.fft2(x) / k2)),
    "made from a spectrum": lambda x, k2: (abs(y := fft.fft(x) * k2) > 0) * jnp.log(abs(y)),
    "used twice": lambda x, k2: fft.fft((m := as_floats(k2)) * (x / k2) + m),
    "times one": lambda x, k2: fft.fft((k2 != 0) * 1.0 * (x / k2)),
    "reshaped": lambda x, k2: fft.fft(as_floats(k2)[None] * (x / k2)[None]),
    "without a gradient": lambda x, k2: fft.fft(lax.stop_gradient(as_floats(k2)) * (x / k2)),
    "in a loop": lambda x, k2: lax.fori_loop(
        0, 2, lambda _, y: fft.ifft((k2 != 0) * (fft.fft(y) / k2)), x + 0j
    ),
    "into a checkpoint": lambda x, k2: jax.checkpoint(lambda m: fft.fft(m * (x / k2)))(
        as_floats(k2)
    ),
    "into a branch that is known": lambda x, k2: (
        lambda m: lax.cond(True, lambda: fft.fft(m * (x / k2)), lambda: x + 0j)
    )(as_floats(k2)),
    "into a jit": lambda x, k2: WITH_A_CONSTANT(as_floats(k2), x / k2),
    "out of a jit": lambda x, k2: fft.fft(
        jax.jit(lambda k2: as_floats(k2 * np.ones(64, "f4")))(k2) * (x / k2)
    ),
}


@pytest.mark.usefixtures("fuse_all")
@pytest.mark.parametrize("function", MASKED.values(), ids=MASKED)
def test_a_mask_selects(function):
    assert operations(jaxops.accelerate(function), X, K2)["jaxops_fused"]
    assert_as_jit(function, X, K2)


@pytest.mark.usefixtures("fuse_all")
def test_masks_that_enter_and_leave_an_accelerated_function():
    def function(x, mask, k2):
        y = fft.fft(mask * (x / k2))
        return y, (abs(y) * k2 != 0).astype("f4")

    def around(function):
        def program(x, k2):
            y, mask = function(x, as_floats(k2), k2)
            return y, mask * (x / k2)

        return program

    assert_as_jit(function, X, K2, outside=around)


@pytest.mark.usefixtures("fuse_all")
def test_a_mask_selects_in_the_backward_half_of_an_outer_gradient():
    def function(x, k2):
        return jnp.sqrt((k2 != 0) * fft.irfft(fft.rfft(x)) ** 2).sum()

    assert_as_jit(function, abs(X) + 1, K2, outside=jax.grad)


@pytest.mark.usefixtures("fuse_all")
@pytest.mark.parametrize("zero", [lambda k2: k2, lambda k2: k2[0] != 0], ids=["data", "broadcast"])
def test_any_other_zero_lets_a_nan_through(zero):
    x = np.where(K2 == 0, np.nan, X)
    result = jaxops.accelerate(lambda x, k2: fft.fft(zero(k2) * x))(x, K2)
    assert np.isnan(result).any(1).tolist() == [True] + [False] * 63


def boxes(dtype):
    return jnp.zeros((64, 64), dtype).at[4:8, 4:9].set(True).at[20:30, 40:44].set(True)


VALUES = {
    "a cast that saturates": lambda x: fft.rfft(
        x * ((jnp.ones(64) * 32768).astype("int16") / 32768)
    ),
    "one number that saturates": lambda x: fft.rfft(x * jnp.full(1, -65536.0).astype("i2")),
    "the same inside a jit": lambda x: fft.rfft(
        x * jax.jit(lambda y: y.astype("i2"))(65536.0), norm="ortho"
    ),
    "a negative number cast to unsigned": lambda x: fft.rfft(x) + jnp.full(33, -3.0).astype("u1"),
    "a NaN cast to an integer": lambda x: fft.rfft(x) + jnp.full(33, jnp.nan).astype("i4"),
    "padding that rounds to zero": lambda x: fft.rfft(
        lax.pad(x, jnp.asarray(256.0).astype("u1").astype("f4"), [(0, 0, 0), (0, 16, 0)])
    ),
    "indices from floats": lambda x: fft.fft(x[:, jnp.linspace(0, 47, 48).astype(int)] * 1j),
    "an offset from floats": lambda x: fft.fft(
        lax.dynamic_slice_in_dim(x * 1j, (jnp.float32(41) / 41 * 3).astype(int), 48, 1)
    ),
    "a shared staircase": lambda x: (lambda t: fft.fft(x[0, :48] * (jnp.floor(t) + 1j * t)))(
        jnp.linspace(0, 47, 48)
    ),
    "frequencies with an integer spacing": lambda x: (
        fft.fft(x) * fft.fftfreq(x.shape[-1], 2 + (x[0, 0] > 9).astype("i4"))
    ),
    "a staircase": lambda x: fft.fft(x[0, :48] * jnp.floor(jnp.linspace(0, 47, 48)) * 1j),
    "a cut-off at a tie": lambda x: fft.ifft(
        jnp.where(jnp.arange(60.0) / 60 * 3 <= 0.85, fft.fft(x[0, :60]), 0)
    ),
    "data rounded to a grid": lambda x: fft.fft(jnp.floor(jnp.round(abs(x) * 99) / 41) * 1j),
    "a factor that guards against overflow": lambda x: fft.fft2(abs(x) * 1e36 / x.size) * 1e-30,
    "the same as a product": lambda x: fft.rfft((abs(x) * 3e37) * (1 / 64)) * 1e-30,
    "the same between two axes": lambda x: (
        1e-30 * fft.fft(fft.fft(abs(x) * 1e36, axis=0) / 64, axis=1)
    ),
    "boxes of booleans": lambda x: abs(fft.fft2(boxes(bool))) ** 2 * x,
    "boxes of integers": lambda x: abs(fft.fft2(boxes("i2"))) ** 2 * x,
    "a transform that is never read": lambda x: fft.fft(
        (fft.irfft(x * 1j, 64).T + 1j * x).imag * 1j
    ),
    "one of two that is never read": lambda x: (
        lax.complex(fft.irfft(x * 1j, 64), fft.irfft(x * 2j, 64)).imag
    ),
}


@pytest.mark.usefixtures("fuse_all")
@pytest.mark.parametrize("function", VALUES.values(), ids=VALUES)
@pytest.mark.whole
def test_values(function):
    assert_as_jit(function, X)


@pytest.mark.skipif("out_dtype" not in inspect.signature(lax.mul).parameters, reason="an old JAX")
@pytest.mark.parametrize("dtype", ["bfloat16", "f2", "f4"])
def test_a_product_keeps_the_dtype_that_it_names(dtype):
    def function(x):
        y = lax.mul(fft.irfft(x), 2.0, out_dtype=dtype)
        return y, y.astype("f4") * lax.mul(jnp.float32(3.01), 3.0, out_dtype=dtype).astype("f4")

    actual, expected = (jax.jit(f)(X) for f in (jaxops.accelerate(function), function))
    for y, wanted in zip(actual, expected, strict=True):
        assert y.dtype == wanted.dtype
        if dtype == "f4":
            assert_close(y, np.asarray(wanted), slack=20)
        else:
            assert (y == wanted).mean() > 0.99  # A few roundings fall the other way.


SIGNED_ZEROS = {
    "rfft": fft.rfft,
    "its conjugate": lambda x: fft.rfft(x).conj(),
    "its negative": lambda x: -fft.rfft(-x),
    "a negative factor": lambda x: fft.rfft(-x) * -1.0,
    "ihfft": fft.ihfft,
    "fft": fft.fft,
    "ifft": fft.ifft,
    "a conjugated fft2": lambda x: fft.fft2(x).conj(),
    "between conjugates": lambda x: fft.fft(lax.complex(x, 0 * x).conj()).conj(),
}


@pytest.mark.parametrize("function", SIGNED_ZEROS.values(), ids=SIGNED_ZEROS)
@pytest.mark.parametrize("length", [8, 17, 64])
def test_the_phase_of_a_negative_mean(function, length):
    def phase(x):
        return jnp.angle(function(x))[0, 0]

    x = -np.ones((16, length), "f4")
    with jax.default_device(jax.devices("cpu")[0]):
        expected = float(jax.jit(phase)(x))
    assert abs(expected) == pytest.approx(np.pi)
    assert float(jax.jit(jaxops.accelerate(phase))(x)) == pytest.approx(expected)


@pytest.mark.measures_memory
def test_large_constants_are_not_worked_out():
    def propagate(u):
        k = jnp.arange(2048.0) - 1024
        kz = k[:, None] * k[:, None] + k * k
        for z in range(1, 21):
            u = fft.ifft2(fft.fft2(u) * jnp.exp(1j * z * kz))
        return u

    tracemalloc.start()
    try:
        jax.jit(jaxops.accelerate(propagate)).lower(jax.ShapeDtypeStruct((2048, 2048), "c8"))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2048 * 2048 * 4
