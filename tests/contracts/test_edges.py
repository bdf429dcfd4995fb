"""Tests every operation on empty batches, under a transfer guard, and with jnp.fft replaced."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import IMPLEMENTATIONS, assert_same_bits, random_values
from support.operations import every_case

import jaxops


def derivatives(function, *operands):
    y, pull_back = jax.vjp(function, *operands)
    return y, jax.jvp(function, operands, operands)[1], *pull_back(y)


@every_case
def test_empty_batch(case):
    x = np.ones((0, *case.shape), case.dtype)

    def every_order(x):
        for implementation in IMPLEMENTATIONS:
            function = partial(case.function, implementation=implementation)
            yield derivatives(jax.vmap(function), x)
            yield jax.vmap(partial(derivatives, function))(x)

    shape = (0, *case.reference(np.ones(case.shape, case.dtype)).shape)
    for results in jax.jit(lambda x: list(every_order(x)))(x):
        assert [result.shape for result in results] == [shape, shape, x.shape]


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
@pytest.mark.parametrize(
    ("function", "mapped", "shared"),
    [
        (jaxops.fftconvolve, (8,), (3,)),
        (lambda x, w, **options: jaxops.fftconvolve(w, x, "circular", **options), (3,), (8,)),
        (partial(jaxops.fftconvolve, mode="same"), (5, 4), (3, 2)),
        (partial(jaxops.fftconvolve, axes=1), (2, 8), (1, 3)),
        (jaxops.matrix_set_diag, (3, 3), (3,)),
    ],
)
def test_gradient_summed_over_an_empty_batch_is_zero(function, mapped, shared, implementation):
    def loss(w):
        each = partial(function, implementation=implementation)
        return jnp.sum(jax.vmap(each, (0, None))(np.ones((0, *mapped)), w) ** 2)

    w = np.ones(shared)
    gradients, hessians = jax.jit(jax.vmap(lambda w: (jax.grad(loss)(w), jax.hessian(loss)(w))))(
        w[None]
    )
    assert_same_bits(jax.grad(loss)(w), np.zeros(shared))
    assert_same_bits(gradients[0], np.zeros(shared))
    assert_same_bits(hessians[0], np.zeros(shared * 2))


def assert_no_transfers(function, *operands):
    operands = jax.device_put(operands)
    with jax.transfer_guard("disallow"):
        jax.block_until_ready(function(*operands))
        if operands[0].dtype.kind in "fc":
            jax.block_until_ready(derivatives(lambda x: function(x, *operands[1:]), operands[0]))


@every_case
def test_eager_calls_and_gradients_need_no_transfer(case):
    assert_no_transfers(case.function, random_values(case.shape, case.dtype))


X = np.ones((4, 3), np.float32)


@pytest.mark.parametrize(
    ("function", "operands"),
    [
        (lambda x, k: jaxops.band_part(x, k, k), (X, np.int32(1))),
        (lambda x, k: jaxops.band_part(x, -1, k, implementation="xla"), (X, np.uint8(1))),
        (partial(jaxops.matrix_diag, k=(0, 3), padding_value=2), (X,)),
        (partial(jaxops.matrix_diag, k=2), (X[:, :0],)),
        (jaxops.matrix_set_diag, (X, np.ones(3, np.float16))),
        (lambda d, x: jaxops.matrix_set_diag(x, d), (X[0], X)),
        (partial(jaxops.fft.fft, n=4), (X[:, :0],)),
        (partial(jaxops.fft.irfft, n=4), (X[:, :0],)),
        (jaxops.fft.irfft, (X,)),
        (partial(jaxops.fft.irfftn, axes=()), (X.astype(np.complex64),)),
        (partial(jaxops.fft.rfftn, axes=()), (X,)),
        (jaxops.fft.rfft, (X.astype(np.int32),)),
        (partial(jaxops.fft.dct, implementation="xla"), (X.astype(np.float16),)),
        (partial(jaxops.fftconvolve, mode="causal"), (X, np.ones((5, 2), np.int32))),
        (partial(jaxops.fftconvolve, mode="same"), (X, X[:0])),
        (partial(jaxops.fftconvolve, axes=1), (X[:1, :1], X)),
        (
            lambda x: jaxops.distributed.rfftn(
                x, mesh=jax.sharding.Mesh(jax.devices()[:1], "x"), spec=jax.P("x")
            ),
            (X,),
        ),
    ],
)
def test_special_cases_need_no_transfer(function, operands):
    assert_no_transfers(function, *operands)


@pytest.fixture
def replaced_jnp_fft(monkeypatch):
    def refuse(*arguments, **options):
        raise AssertionError("the fallback called jax.numpy.fft")

    for name in dir(jnp.fft):
        if not name.startswith("_"):
            monkeypatch.setattr(jnp.fft, name, refuse)


def lower_for_another_platform(function, x):
    return jax.jit(partial(derivatives, function)).trace(x).lower(lowering_platforms=("tpu",))


@every_case
def test_fallback_does_not_call_jax_numpy_fft(case, replaced_jnp_fft):
    lowered = lower_for_another_platform(case.function, np.ones(case.shape, case.dtype))
    assert "custom_call" not in lowered.as_text()


def test_distributed_fallback_does_not_call_jax_numpy_fft(replaced_jnp_fft):
    mesh = jax.sharding.Mesh(jax.devices()[:2], "x")
    function = partial(jaxops.distributed.rfftn, mesh=mesh, spec=jax.P("x"))
    assert "stablehlo.fft" in lower_for_another_platform(function, np.ones((4, 6))).as_text()
