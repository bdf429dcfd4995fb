"""A sharded program keeps its shardings, and gains no collective."""

import re
from collections import Counter

import jax
import jax.numpy as jnp
import jax.scipy.fft
import pytest
from jax import P, lax
from jax.sharding import AxisType
from support import assert_close, on_cpu_devices
from support.rewriting import inputs, plain_result

import jaxops

pytestmark = on_cpu_devices
(X,) = inputs("8 12 16 f8")


def filtered(x):
    return jnp.fft.irfft2(jnp.fft.rfft2(x, s=(12, 20), norm="ortho") ** 2)


# Each has the axes that it transforms.
PROGRAMS = {
    "fft": (lambda x: jnp.fft.fft(x * 1j), {2}),
    "middle axis": (lambda x: jnp.fft.ifft(x, axis=1, norm="ortho") * x, {1}),
    "gradient": (jax.grad(lambda x: (abs(jnp.fft.fft2(x)) ** 4).sum()), {1, 2}),
    "filter": (filtered, {1, 2}),
    "dct": (lambda x: jax.scipy.fft.dct(x, axis=1), {1}),
    "movement": (lambda x: jnp.fft.fft(x, axis=0).mT, {0}),
}


def run(function, x):
    compiled = jax.jit(function).lower(x).compile()
    names = re.findall(r" (all-[\w-]+|collective-permute|reduce-scatter)\(", compiled.as_text())
    return jax.block_until_ready(compiled(x)), Counter(names), "jaxops_" in compiled.as_text()


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("sharded", range(3))
@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit], ids=lambda kind: kind.name)
def test_shardings_and_collectives(name, sharded, kind):
    (function, axes), mesh = PROGRAMS[name], jax.make_mesh((4,), ("a",), axis_types=(kind,))
    if sharded in axes and jax.__version_info__ < (0, 12):
        pytest.skip("this XLA can crash on its own FFT of a sharded axis")
    if kind == AxisType.Explicit and sharded in axes and name in ("filter", "dct"):
        pytest.skip("the plain program is refused")
    x = jax.device_put(X, jax.NamedSharding(mesh, P(*[None] * sharded, "a")))
    with jax.set_mesh(mesh):
        expected, before, _ = run(function, x)
        actual, after, is_native = run(jaxops.accelerate(function), x)
        assert is_native == any(row.action == "native" for row in jaxops.explain(function)(x).rows)
    assert not after - before
    assert actual.sharding.is_equivalent_to(expected.sharding, 3)
    assert_close(actual, plain_result(function, X), slack=20)
    assert is_native == (sharded not in axes)


@pytest.mark.parametrize("manual", [{"a"}, {"a", "b"}], ids=["partly", "wholly"])
def test_shard_map_in_either_order(manual):
    mesh = jax.make_mesh((2, 2), ("a", "b"), axis_types=(AxisType.Auto,) * 2)

    def local(x):
        y = jax.scipy.fft.dct(filtered(x), axis=1, norm="ortho")
        return y * lax.pmean(y, "a")

    def loss(local):
        mapped = jax.shard_map(
            local, mesh=mesh, in_specs=P("a"), out_specs=P("a"), axis_names=manual
        )
        return jax.value_and_grad(lambda x: mapped(x).sum())

    x = jax.device_put(X, jax.NamedSharding(mesh, P("a")))
    expected, before, _ = run(loss(local), x)
    for function in (jaxops.accelerate(loss(local)), loss(jaxops.accelerate(local))):
        actual, after, is_native = run(function, x)
        assert not after - before
        assert is_native or len(manual) == 1
        for pair in zip(actual, jax.device_get(expected), strict=True):
            assert_close(*pair, slack=100)


def test_a_jit_that_names_its_shardings_keeps_them():
    sharding = jax.NamedSharding(jax.sharding.Mesh(jax.devices()[:4], "a"), P("a"))
    result = jaxops.accelerate(jax.jit(filtered, out_shardings=sharding))(X)
    assert result.sharding.is_equivalent_to(sharding, 3)
    assert_close(result, plain_result(filtered, X), slack=20)
