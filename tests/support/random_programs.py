"""The steps and outer transformations that both generators of random programs draw."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import checkify

import jaxops
from support.draws import pick
from support.rewriting import with_gradient


def masked(rng, x):
    """The mask hides infinities. It comes from the data, since XLA would fold a constant one."""
    holes = jnp.asarray(rng.random(x.shape) < 0.3)
    k = lax.stop_gradient(jnp.where(holes, 0, 1 + abs(x)) + 0 * abs(x))
    return x * pick(rng, [lambda: (k != 0) * (1 / k), lambda: (1 / k) * (k > 0)])()


def cast_constant(rng, x):
    size, dtype = x.shape[-1], pick(rng, ["i1", "u1", "i2", "i4"])
    limit = np.iinfo(dtype).max + 1.0
    steps = [
        lambda: x * (jnp.full(size, pick(rng, [limit, -2 * limit, 2.5])).astype(dtype) / limit + 2),
        lambda: x + (jnp.arange(size) * (2 * limit / size) - 3).astype(dtype) / limit,
        lambda: x[..., jnp.linspace(0, size - 1, size).astype(int)],
    ]
    return pick(rng, steps)().astype(x.dtype)


def unread(rng, x):
    """Computes a transform, and then takes only the part of an array that it does not reach."""
    unused = jnp.fft.ifft(x * x, axis=int(rng.integers(x.ndim))).real
    unused = pick(rng, [lambda y: y, lambda y: y[::-1], lambda y: y.T.reshape(y.shape)])(unused)
    return lax.complex(unused, x.real).imag * pick(rng, [1, 1j])


def _batched(function):
    return lambda x: jax.vmap(function, 1)(jnp.stack([x, -x / 2], 1))


def _checked(function):
    def run(x):
        error, results = checkify.checkify(function, checkify.div_checks)(x)
        flags = [y for y in jax.tree.leaves(error) if y.dtype == bool]
        return results, jnp.array([False, *flags]).any().astype(float)

    return run


def transformed(seed, function):
    """Returns the plain and the accelerated program, with a transformation inside or outside."""
    inside, outside = [
        (None, None),
        (with_gradient, None),
        (None, with_gradient),
        (None, _batched),
        (with_gradient, _batched),
        (None, _checked),
    ][seed % 6]
    inside, outside = (f or (lambda f: f) for f in (inside, outside))
    return outside(inside(function)), outside(jaxops.accelerate(inside(function)))
