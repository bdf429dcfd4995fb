from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.signal
import support
from support import (
    IMPLEMENTATIONS,
    MODES,
    assert_adjoint,
    assert_close,
    random_values,
)

import jaxops


def check(a, b, mode, axes, implementation=None):
    result = jaxops.fftconvolve(a, b, mode, axes, implementation=implementation)
    expected, slack = support.convolution_and_slack(a, b, mode, axes)
    assert_close(result, expected, f"{mode} of {a.shape} and {b.shape} {a.dtype}", slack)


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize(
    "shapes",
    [((), ()), ((9,), (4,)), ((4,), (9,)), ((1,), (5,)), ((7, 8), (3, 4)), ((3, 1, 4), (6, 5, 4))],
    ids=str,
)
def test_scipy_values(shapes, mode, implementation):
    a, b = (random_values(shape, np.float64, seed) for seed, shape in enumerate(shapes))
    result = jaxops.fftconvolve(a, b, mode, implementation=implementation)
    assert_close(result, np.asarray(scipy.signal.fftconvolve(a, b, mode)))


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8"])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("signal", "taps", "axes"),
    [
        ((3, 5, 1024), (1, 5, 1024), (2,)),
        ((2, 4096), (2, 4096), (1,)),
        ((2, 100000), (1, 257), (1,)),
        ((70001,), (3,), (0,)),
        ((3, 700, 19), (1, 65, 19), (1,)),
        ((9000, 3), (2000, 1), (0,)),
        ((20000,), (6000,), (0,)),
        ((3, 200, 150), (1, 16, 9), (1, 2)),
    ],
    ids=str,
)
def test_every_method_with_both_gradients(signal, taps, axes, mode, dtype, kernels):
    a, b = random_values(signal, dtype), random_values(taps, dtype, seed=1)
    check(a, b, mode, axes)
    assert_adjoint(lambda a, b: jaxops.fftconvolve(a, b, mode, axes), a, b)


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
@pytest.mark.parametrize("mode", MODES)
def test_product_rule_to_third_order(mode, implementation):
    def loss(x, convolve):
        return jnp.sum(convolve(x, x[:1, :4] ** 2) ** 3)

    def ours(a, b):
        return jaxops.fftconvolve(a, b, mode, 1, implementation=implementation)

    def direct(a, b):
        units = np.eye(7)[:, None, None], np.eye(4)[:, None, None]
        tensor = np.array(
            [[support.convolve(i[0], j[0], mode, (1,))[0] for j in units[1]] for i in units[0]]
        )
        return jnp.einsum("bi,j,ijk->bk", a, b[0], tensor)

    def third_derivative(convolve):
        second = jax.grad(lambda x: jnp.sum(jax.grad(loss)(x, convolve) ** 2))
        return jax.jit(jax.grad(lambda x: jnp.sum(second(x) ** 2)))

    x = random_values((2, 7), np.float64)
    assert_close(third_derivative(ours)(x), third_derivative(direct)(x), slack=100)


def test_same_mode_keeps_every_filter():
    check(random_values((1, 20), "f8"), random_values((3, 5), "f8"), "same", (1,))


def test_broadcast_is_not_materialised():
    def convolve(x, taps):
        return jaxops.fftconvolve(x, taps, "causal", 1)

    def gradients(x, taps, cotangent):
        return jax.vjp(convolve, x, taps)[1](cotangent)

    # The signals are too large for a CUDA graph, in which a call would also reserve workspace for
    # staging.
    x, taps = (jax.ShapeDtypeStruct((rows, 500), np.float32) for rows in (2**15, 1))
    for function, arguments in ((convolve, (x, taps)), (gradients, (x, taps, x))):
        memory = jax.jit(function).lower(*arguments).compile().memory_analysis()
        assert memory.temp_size_in_bytes < x.size * x.dtype.itemsize / 8


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (jnp.bfloat16, jnp.bfloat16, jnp.bfloat16),
        (jnp.float16, jnp.float16, jnp.float16),
        (jnp.float16, jnp.float32, jnp.float32),
        (jnp.int32, jnp.int32, jnp.float64),
        (jnp.bool_, jnp.int8, jnp.float64),
        (jnp.int32, jnp.float32, jnp.float32),
        (jnp.float64, jnp.complex64, jnp.complex128),
    ],
)
def test_dtypes(first, second, expected):
    a, b = (
        (9 * random_values((300,), "f4")).astype(first),
        (9 * random_values((40,), "f4")).astype(second),
    )
    assert jaxops.fftconvolve(a, b).dtype == expected
    check(a, b, "full", (0,))


def test_integers_are_convolved_in_the_default_float():
    a, b = np.int32([5001, 3, 1]), np.int32([7001, 1])
    assert jaxops.fftconvolve(a, b).round().tolist() == [35012001, 26004, 7004, 1]
    with jax.enable_x64(False):
        assert jaxops.fftconvolve(a, b > 1).dtype == np.float32


def test_xla_lowering_sums_a_long_batch_and_keeps_tiny_values():
    convolve = partial(jaxops.fftconvolve, implementation="xla")
    x, w = np.full((2000, 64), 0.1, np.float32), np.ones((1, 3), np.float32)
    assert_close(jax.grad(lambda w: convolve(x, w, axes=1).sum())(w), np.full((1, 3), 12800.0))
    tiny = convolve(np.full(10000, 1e-18, np.float32), np.full(3, 1e-18, np.float32))
    np.testing.assert_allclose(tiny[0], 1e-36, rtol=1e-5)


def test_errors_of_its_transforms_name_the_convolution():
    with pytest.raises(ValueError, match=r"^fftconvolve: at most 12 axes"):
        jax.eval_shape(jaxops.fftconvolve, *[np.ones((2,) * 14)] * 2)
    native = jax.jit(partial(jaxops.fftconvolve, implementation="native"))
    with pytest.raises(ValueError, match=r"^fftconvolve: .*needs a CPU or CUDA device"):
        native.trace(*[np.ones((3, 3))] * 2).lower(lowering_platforms=("tpu",))


def test_empty_arrays():
    assert jaxops.fftconvolve(np.ones((0, 5)), np.ones((1, 3)), axes=1).shape == (0, 7)
    assert jaxops.fftconvolve(np.ones(0), np.ones(3)).shape == (0,)
