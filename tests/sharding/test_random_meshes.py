"""Seeded random programs on random meshes, with any of their axes sharded."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P, lax
from support import on_cpu_devices, random_values, seeds
from support.draws import pick
from support.meshes import mesh_of, placed
from support.random_programs import masked, transformed
from support.rewriting import plain_result

import jaxops


def transform(rng, x, earlier):
    """Keeps the shape, so that every axis stays divisible, but for the half spectrum within."""
    axes = rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)].tolist()
    library, lengths = pick(rng, [jnp.fft, jnp.fft, jaxops.fft]), [x.shape[axis] for axis in axes]
    if rng.random() < 0.4:
        return pick(rng, [library.fftn, library.ifftn])(x, axes=axes, norm="ortho")
    wide = [n + pick(rng, [0, 0, 0, 5, n]) for n in lengths]
    spectra = [library.rfftn(x.real, wide, axes, "ortho")]
    for _ in range(rng.integers(4)):
        spectra.append(pick(rng, STEPS)(rng, spectra[-1], spectra))
    return library.irfftn(spectra[-1], wide, axes, "ortho")[tuple(map(slice, x.shape))]


def by_position(rng, x, earlier):
    axis = int(rng.integers(x.ndim))
    line = pick(rng, [jnp.fft.fftfreq, jnp.arange, lambda n: rng.standard_normal(n)])(x.shape[axis])
    return x * jnp.cos(jnp.expand_dims(line, [i for i in range(x.ndim) if i != axis]))


def reduced(rng, x, earlier):
    axes = tuple(rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)].tolist())
    function = pick(rng, [jnp.mean, jnp.max, jnp.min, lambda y, *a, **k: jnp.any(y > 2, *a, **k)])
    # Among a spectrum's equal values, rounding would decide where an extreme's gradient goes.
    y = x.real if function is jnp.mean else lax.stop_gradient(x.real)
    return x - function(y + pick(rng, [9, -9, 0]), axes, keepdims=True) / 9


def along_an_axis(rng, x, earlier):
    axis = int(rng.integers(x.ndim))
    n, at = x.shape[axis], (slice(None),) * axis
    matrix, rows = rng.standard_normal((n, n)) / n, rng.integers(-n, n, 3)
    steps = [
        lambda: jnp.roll(x, 1, axis),
        lambda: jnp.flip(x, axis),
        lambda: jnp.cumsum(x, axis) / n,
        lambda: jnp.moveaxis(jnp.tensordot(x, matrix, (axis, 0)), -1, axis),
        lambda: x.at[(*at, int(rows[0]))].set(2),
        lambda: x.at[(*at, rows)].add(x[(*at, rows[::-1])]),
        lambda: x.at[tuple(int(rng.integers(size)) for size in x.shape)].set(3),
        lambda: x + x[(*at, slice(1))],
        lambda: jnp.stack([x, x * x], axis).mean(axis),
        lambda: jnp.tanh(x.reshape(*x.shape[:axis], -1).real).reshape(x.shape),
        lambda: jnp.sin(x.swapaxes(0, axis).real).swapaxes(0, axis),
    ]
    return pick(rng, steps)() + 0j


def combined(rng, x, earlier):
    noise = jax.random.normal(jax.random.key(0), x.shape)
    return x * jnp.cos(pick(rng, [*earlier, noise, rng.standard_normal(x.shape)]).real)


def nested(rng, x, earlier):
    seed, x = rng.integers(2**30), x + 0j

    def inner(y):
        own = np.random.default_rng(seed)
        return pick(own, [transform, *STEPS])(own, combined(own, y, earlier), earlier) / 2 + 0j

    wrappers = [
        lambda: jax.checkpoint(inner)(x),
        lambda: lax.cond(x.real.sum() > 0.1, inner, jnp.conj, x),
        lambda: lax.scan(lambda y, _: (inner(y), y), x, length=2)[1].sum(0),
        lambda: lax.scan(lambda y, z: (inner(y) + z, 0), jnp.zeros_like(x), jnp.stack([x, -x]))[0],
    ]
    return pick(rng, wrappers)()


STEPS = [by_position, reduced, along_an_axis, along_an_axis, combined, nested]


def program(seed):
    def function(x):
        rng, values = np.random.default_rng(seed), [x]
        kinds = [*STEPS, transform, transform, transform, lambda rng, x, _: masked(rng, x)]
        for kind in (transform, *(pick(rng, kinds) for _ in range(5))):
            values.append(kind(rng, values[-1], values))
        return [values[-1], *(y for y in values[1:-1] if rng.random() < 0.15)]

    return function


@on_cpu_devices
@pytest.mark.usefixtures("fuse_all")
@pytest.mark.parametrize("seed", seeds(24))
def test_random_program(seed):
    rng = np.random.default_rng([seed, 1])
    mesh, rank = (
        mesh_of(*pick(rng, [(2,), (3,), (4,), (2, 2), (2, 3), (2, 2, 2)])),
        rng.integers(2, 5),
    )
    axes = {name: rng.integers(rank) for name in rng.permutation(mesh.axis_names).tolist()}
    spec = P(*(tuple(name for name in axes if axes[name] == i) or None for i in range(rank)))
    shards = [
        np.prod([mesh.shape[name] for name in axes if axes[name] == i], dtype=int)
        for i in range(rank)
    ]
    x = random_values(
        [n * rng.integers(2, 5 if n > 1 else 10) for n in shards], pick(rng, ["f8", "c16"]), seed
    )
    function, fast = transformed(seed % 3, program(seed))
    (sharded,) = placed(mesh, [spec], [x])
    with jax.set_mesh(mesh):
        lowered = jax.jit(fast).lower(sharded)
    if jax.__version_info__ < (0, 12) and "stablehlo.fft" in lowered.as_text():
        pytest.skip("this XLA can crash on its own FFT of a sharded axis")
    compiled = lowered.compile()
    assert "jaxops_" in compiled.as_text()
    actual, expected = map(jax.tree.leaves, (compiled(sharded), plain_result(function, x)))
    for y, wanted in zip(actual, expected, strict=True):
        assert (y.shape, y.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(y, wanted, 0, 1e-10 * max(1, abs(wanted).max()))
