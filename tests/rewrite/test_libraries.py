"""Libraries that keep state of their own: Flax, Equinox and numpyro."""

import operator
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_close, library
from support.rewriting import inputs, operations

import jaxops

X, Y = map(jnp.asarray, inputs("20 32 f8", "20 32 f8"))


def shifted(x):
    return jnp.fft.irfft(jnp.fft.rfft(x) * 1j)


def flax_model():
    nnx = library("flax.nnx")

    class Model(nnx.Module):
        def __init__(self):
            rngs = nnx.Rngs(0)
            self.first = nnx.Linear(32, 32, param_dtype="f8", rngs=rngs)
            self.tied = self.first
            self.norm = nnx.BatchNorm(32, param_dtype="f8", rngs=rngs)
            self.dropout = nnx.Dropout(0.3, rngs=rngs)

        def __call__(self, x):
            return self.tied(self.dropout(self.norm(shifted(self.first(x)))))

    return nnx, Model()


def assert_same_state(nnx, actual, expected):
    for x, y in zip(*(jax.tree.leaves(nnx.state(z)) for z in (actual, expected)), strict=True):
        if jnp.issubdtype(x.dtype, jnp.floating):
            np.testing.assert_allclose(x, y, 1e-5, 1e-7)
        else:
            assert (x == y).all()


@pytest.mark.parametrize(
    "wrap",
    [
        lambda nnx, f: nnx.jit(jaxops.accelerate(f)),
        lambda nnx, f: jaxops.accelerate(nnx.jit(f)),
        lambda nnx, f: jaxops.accelerate(f),
    ],
    ids=["inside nnx.jit", "around nnx.jit", "alone"],
)
def test_flax_trains(wrap):
    (nnx, model), optax, traces = flax_model(), library("optax"), []

    def step(model, optimizer, rngs):
        def loss(model, noise):
            return ((model(X + noise) - Y) ** 2).mean()

        traces.append(1)
        value, grads = nnx.value_and_grad(loss)(model, rngs.normal(X.shape) / 9)
        optimizer.update(model, grads)
        return value

    def train(step, model):
        state = model, nnx.Optimizer(model, optax.sgd(0.1, 0.9), wrt=nnx.Param), nnx.Rngs(1)
        return state, [float(step(*state)) for _ in range(4)]

    state, losses = train(wrap(nnx, step), model)
    assert len(traces) <= 2  # The first step changes the dtype of the running statistics.
    expected_state, expected_losses = train(nnx.jit(step), flax_model()[1])
    assert losses[-1] < losses[0] and losses == pytest.approx(expected_losses)
    assert_same_state(nnx, state, expected_state)


@pytest.mark.parametrize(
    "bound",
    [
        lambda model: model,
        lambda model: model.__call__,
        lambda model: partial(operator.call, model),
    ],
)
def test_a_flax_module_as_the_function(bound):
    (nnx, model), (_, plain) = flax_model(), flax_model()
    fast = jaxops.accelerate(bound(model))
    for _ in range(2):
        assert_close(fast(X), np.asarray(plain(X)), slack=1e8)
    assert_same_state(nnx, model, plain)


def test_flax_attributes_that_are_set_or_added():
    nnx, model = flax_model()

    @jaxops.accelerate
    def function(model):
        model.eval()
        model.features = nnx.Intermediate(shifted(X))

    function(model)
    assert model.dropout.deterministic
    assert_close(*jax.tree.leaves(nnx.state(model, nnx.Intermediate)), shifted(X), slack=9)


def test_equinox_is_traced_once_and_fuses(recwarn):
    eqx, traces = library("equinox"), []
    model = eqx.nn.MLP(32, 32, 8, 1, key=jax.random.key(0))

    @eqx.filter_value_and_grad
    def loss(model, x):
        traces.append(1)
        return (shifted(jax.vmap(model)(x)) ** 2).mean()

    fast = jaxops.accelerate(loss)
    actual = fast(model, X), fast(model, X)
    assert len(traces) == 1 and not recwarn
    actual += (eqx.filter_jit(fast)(model, X),)
    assert operations(lambda x: fast(model, x), X)["jaxops_fused"]
    jax.tree.map(lambda x, y: assert_close(x, y, slack=99), actual, 3 * (loss(model, X),))


@pytest.mark.parametrize("closes_over_data", [False, True])
def test_a_whole_numpyro_model_is_refused(closes_over_data):
    numpyro, infer = library("numpyro"), library("numpyro.infer")

    def model(data=X + 2):
        mean = numpyro.sample("mean", numpyro.distributions.Normal(0, 5))
        numpyro.sample("data", numpyro.distributions.Normal(mean + shifted(X), 1), obs=data)

    mcmc = infer.MCMC(
        infer.NUTS(jaxops.accelerate(model)), num_warmup=9, num_samples=9, progress_bar=False
    )
    with (
        pytest.warns(RuntimeWarning, match="model leaves traced arrays in numpyro"),
        pytest.raises(jax.errors.UnexpectedTracerError),
    ):
        mcmc.run(jax.random.key(0), *() if closes_over_data else (X + 2,))
