"""Seeded random programs, with and without accelerate, in values and gradients."""

import jax
import jax.numpy as jnp
import jax.scipy.fft
import numpy as np
import pytest
from jax import lax
from support import random_values, seeds
from support.draws import pick
from support.random_programs import cast_constant, masked, transformed, unread
from support.rewriting import operations, plain_result

import jaxops


def transform(rng, x):
    axes = rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)].tolist()
    lengths = [int(max(x.shape[axis] + rng.integers(-1, 3), 2)) for axis in axes]
    name = pick(rng, ["fftn", "ifftn", "irfftn", "hfft", "dctn", "idctn", "rfftn", "ihfft"])
    x = x.real if name in ("rfftn", "ihfft") else x
    if "dct" in name:
        return getattr(jax.scipy.fft, name)(
            x, s=lengths, axes=axes, norm=pick(rng, [None, "ortho"])
        )
    where = (lengths, axes) if name.endswith("n") else (lengths[0], axes[0])
    library = pick(rng, [jnp.fft, jnp.fft, jaxops.fft])
    return getattr(library, name)(x, *where, pick(rng, [None, "ortho", "forward"]))


def resize(rng, x):
    widths, axis = [(0, 0, 0)] * x.ndim, rng.integers(x.ndim)
    high = int(rng.integers(1 - min(x.shape[axis], 3), 3))
    widths[axis] = (pick(rng, [0, 0, 0, 1]), high, pick(rng, [0, 0, 0, 0, 1]))
    if high < 0 and rng.random() < 0.5:
        return lax.slice_in_dim(x, 0, high, axis=axis)
    return lax.pad(x, np.asarray(pick(rng, [0, 0, 0, 1]), x.dtype), widths)


def scale(rng, x):
    weights = np.r_[1.0, np.full(x.shape[-1] - 1, 2.0)]
    weights[-1] = pick(rng, [1, 2])
    factor = pick(rng, [2.0, -0.5, 3, 1j, weights, weights, np.complex128(2)])
    return pick(rng, [lambda: x * factor, lambda: factor * x, lambda: x / factor])()


def transpose(rng, x):
    axes = rng.permutation(x.ndim).tolist()
    if rng.random() < 0.3:
        return jaxops.transpose(x, axes, conjugate=rng.random() < 0.5)
    return x.transpose(axes)


def elementwise(rng, x):
    return pick(
        rng, [jnp.conj, jnp.conj, jnp.real, lambda x: x + 0j, lambda x: x / (1 + abs(x) ** 2)]
    )(x)


def band(rng, x):
    return (
        pick(rng, [jaxops.tril, jaxops.triu])(x, int(rng.integers(-1, 2))) + x if x.ndim > 1 else x
    )


def nested(rng, x):
    seed, axis = rng.integers(2**30), int(rng.integers(x.ndim))

    def inner(x):
        return steps(np.random.default_rng(seed), x, 2, SIMPLE)[-1]

    wrappers = [
        jax.jit,
        jax.checkpoint,
        lambda f: lambda x: lax.cond(x.real.sum() > 0.1, f, lambda x: 2 * f(x), x),
    ]
    if x.ndim > 1:
        wrappers += [lambda f: jax.vmap(f, axis, axis), lambda f: lambda x: lax.map(f, x)]
    return pick(rng, wrappers)(inner)(x)


SIMPLE = [transform] * 3 + [resize, scale, transpose, elementwise] * 2
SIMPLE += [band, masked, cast_constant, unread]


def steps(rng, x, count, kinds):
    values = [x]
    for _ in range(count):
        values.append(pick(rng, kinds)(rng, values[-1]))
    return values


def program(seed):
    def function(x):
        rng = np.random.default_rng(seed)
        values = steps(rng, transform(rng, x), 9, [*SIMPLE, nested, nested])
        # Some values are used twice.
        return [values[-1], *(y for y in values[:-1] if rng.random() < 0.15)]

    return function


@pytest.mark.parametrize("seed", seeds(24))
def test_random_program(seed):
    rng, function = np.random.default_rng([seed, 1]), program(seed)
    x = random_values(rng.integers(2, 6, rng.integers(1, 5)), pick(rng, ["f8", "c16"]), seed)
    function, fast = transformed(seed, function)
    assert operations(fast, x)["fft"] == 0
    actual, expected = map(jax.tree.leaves, (jax.jit(fast)(x), plain_result(function, x)))
    for y, wanted in zip(actual, expected, strict=True):
        assert (y.shape, y.dtype) == (wanted.shape, wanted.dtype)
        # Some results are zero but for rounding, as the imaginary part of a real spectrum is.
        np.testing.assert_allclose(y, wanted, 0, 1e-10 * max(1, abs(wanted).max()))
