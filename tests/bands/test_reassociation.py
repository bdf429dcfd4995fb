"""Products with a matrix that is made of bands and thin factors."""

import jax
import jax.numpy as jnp
import pytest
from support.band_programs import (
    N,
    assert_never_dense,
    assert_same_values,
    banded_rows,
    with_derivatives,
)
from support.rewriting import inputs

import jaxops


def hat(x):
    return x @ jnp.linalg.solve(x.conj().T @ x, x.conj().T)


def residuals(x, y):
    h = hat(x)
    return (y - h @ y) / (1 - jnp.diag(h))


def cross_validation(x, y):
    rest = jnp.eye(N) - hat(x)
    return (y @ rest @ rest.T @ y) / jnp.trace(rest)


def weighted(x, y):
    h = -(y[:, None] * hat(x) / (9 + y * y)).T / 3
    return h @ x, jnp.diag(h, 1)


PROGRAMS = {
    "residuals": residuals,
    "cross-validation": cross_validation,
    "scaled rows and columns": weighted,
    "a softmax's Jacobian": lambda x, y: x.T @ (jnp.diag(y) - jnp.outer(y, y)) @ x,
    "centring": lambda x, y: (jnp.eye(N) - jnp.ones((N, N)) / N) @ x,
    "a rectangle": lambda x, y: x.T @ (x @ x[:200].T + jnp.eye(N, 200, 3)),
}


@pytest.mark.parametrize(("name", "dtype"), [*((x, "f8") for x in PROGRAMS), ("residuals", "c16")])
def test_the_matrix_is_never_made(name, dtype):
    assert_never_dense(PROGRAMS[name], *inputs(f"{N} 3 {dtype}", f"{N} {dtype}"), dense=N * 200)


def test_derivatives():
    assert_never_dense(with_derivatives(residuals), *inputs(f"{N} 3 f8", f"{N} f8"))


@pytest.mark.parametrize("axes", [(0, 0), (2, None), (None, 1)], ids=str)
def test_batches(axes):
    x, y = (
        z if axis is None else jnp.stack([z, z * z], axis)
        for z, axis in zip(inputs(f"{N} 3 f8", f"{N} f8"), axes, strict=True)
    )
    assert_never_dense(jax.vmap(lambda *xs: (residuals(*xs), weighted(*xs)), axes), x, y)


NEAR_MISSES = {
    "no band": lambda x, y: hat(x) @ y,
    "wide factors": lambda x, y: (jnp.eye(N) + jnp.tile(x, 20) @ jnp.tile(x, 20).T) @ y,
    "a function of the entries": lambda x, y: (jnp.eye(N) + jnp.sin(hat(x))) @ y,
    "a product of the entries": lambda x, y: (jnp.eye(N) + hat(x) * hat(x)) @ y,
    "a quotient of the entries": lambda x, y: (jnp.eye(N) + y / (2 + hat(x))) @ y,
    "another precision": lambda x, y: jnp.dot(jnp.eye(N) - hat(x), y, precision="highest"),
    "differences that cancel": lambda x, y: (jnp.eye(N) + ((1e12 + y)[:, None] - (1e12 + y))) @ x,
}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_misses(name):
    arguments = inputs(f"{N} 3 f8", f"{N} f8")
    assert not banded_rows(NEAR_MISSES[name], *arguments)
    assert_same_values(NEAR_MISSES[name], *arguments)


def test_a_hat_matrix_that_is_needed_whole_is_multiplied_whole():
    def function(x, y):
        h = x @ x.T
        return h, h @ y, jnp.diag(h)

    lowered = jax.jit(jaxops.accelerate(function)).lower(*inputs(f"{N} 3 f8", f"{N} f8"))
    assert lowered.as_text().count("dot_general") == 2
