"""A program whose batch is sharded fuses as on one device, and gains no collective."""

import jax
import jax.numpy as jnp
import jax.scipy.fft
import jax.scipy.signal
import numpy as np
import pytest
from jax import P, lax
from jax.sharding import AxisType
from support import assert_close, on_cpu_devices
from support.meshes import (
    KINDS,
    assert_like_plain_jax,
    collectives,
    compiled_on,
    mesh_of,
    placed,
    run_sharded,
)
from support.rewriting import environment, inputs, operations, plain_result

import jaxops

pytestmark = pytest.mark.usefixtures("fuse_all")
fft = jnp.fft
# The batch is as long as the transformed axes, so that sizes do not tell which axis is sharded.
X, K = inputs("16 16 16 f8", "16 9 f8")


def filtered(x, k):
    return fft.irfft2(k * fft.rfft2(x * x, norm="ortho"))


def steps(x, k):
    return lax.scan(lambda u, t: (jnp.sin(filtered(u, k * t)), u.max((1, 2))), x, jnp.arange(3.0))


def solved(x, k):
    def one(v):
        return jnp.linalg.solve(jnp.diag(4 + v * v) + jnp.eye(256, k=1), v)

    return jax.vmap(one)(x.reshape(16, 256))


PROGRAMS = {
    "a filter": filtered,
    "a loop": steps,
    "a while loop": lambda x, k: lax.while_loop(
        lambda u: abs(u).max() > 0.01, lambda u: filtered(u, k) / 99, x
    ),
    "a branch": lambda x, k: lax.cond(k.sum() > 0, filtered, lambda x, k: -x, x, k),
    "a sum of the batch": lambda x, k: (abs(fft.rfft2(x) * k) ** 2).sum(0),
    "a shared gradient": jax.grad(lambda x, k: (filtered(x, k) ** 2).sum(), 1),
    "recomputed": jax.grad(lambda x, k: jnp.sin(jax.checkpoint(filtered)(x, k)).sum()),
    "a cosine transform": lambda x, k: jax.scipy.fft.dct(x * x, axis=1) * k[:, :1],
    "a convolution": lambda x, k: jax.vmap(lambda u: jax.scipy.signal.fftconvolve(u * u, k[:3]))(x),
    "an STFT": lambda x, k: abs(jaxops.signal.stft(x.reshape(-1, 256), n_fft=32)) ** 2,
    "a mask": lambda x, k: fft.fft((x > 0) * (1 / jnp.maximum(x, 0)) / 999),
}


@on_cpu_devices
@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize("function", PROGRAMS.values(), ids=PROGRAMS)
def test_a_sharded_batch(function, kind):
    where = mesh_of(2, 2, kind=kind), [P(("y", "x")), P()], [X, K]
    compiled = run_sharded(function, *where)
    assert_like_plain_jax(compiled, function, *where)
    alone = jax.jit(jaxops.accelerate(function)).lower(X[:4], K).compile().as_text()
    assert compiled.as_text().count('target="jaxops_') == alone.count('target="jaxops_') > 0


@on_cpu_devices
def test_a_sum_ends_in_one_all_reduce_and_a_shared_operand_is_not_copied():
    x, k = jax.ShapeDtypeStruct((64, 128, 128), "f4"), jax.ShapeDtypeStruct((128, 65), "f4")
    x = x.update(sharding=jax.NamedSharding(mesh := mesh_of(4), P("x")))
    compiled = compiled_on(mesh, jaxops.accelerate(PROGRAMS["a sum of the batch"]), x, k)
    assert collectives(compiled) == {"all-reduce": 1}
    assert "f32[16,128,65]" not in compiled.as_text()


@on_cpu_devices
@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_bands(kind):
    where = mesh_of(4, kind=kind), [P("x"), P()], [X, K]
    compiled = run_sharded(solved, *where)
    assert not collectives(compiled)
    assert "jaxops_banded" in compiled.as_text() and "256,256" not in compiled.as_text()


@on_cpu_devices
@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize(("manual", "sharded"), [("x", "x"), ("x", "xy"), ("xy", "xy")])
def test_shard_map_in_either_order(manual, sharded, kind):
    mesh, spec = mesh_of(2, 2, kind=kind), P(tuple(manual))

    def local(x):
        y = jax.scipy.fft.dct(filtered(x, K), axis=1, norm="ortho")
        return fft.fft(y * lax.pmean(y, "x")).real

    def loss(local):
        mapped = jax.shard_map(
            local, mesh=mesh, in_specs=spec, out_specs=spec, axis_names={*manual}
        )
        return jax.value_and_grad(lambda x: mapped(x).sum())

    (x,) = placed(mesh, [P(tuple(sharded))], [X])
    plain = compiled_on(mesh, loss(local), x)
    # From inside, nothing shows how an automatic axis shards the arguments.
    is_hidden = manual != sharded and kind == AxisType.Auto
    for function in [jaxops.accelerate(loss(local)), loss(jaxops.accelerate(local))][
        : 2 - is_hidden
    ]:
        compiled = compiled_on(mesh, function, x)
        assert not collectives(compiled) - collectives(plain)
        assert "jaxops_fused" in compiled.as_text() and " fft(" not in compiled.as_text()
        for pair in zip(compiled(x), jax.device_get(plain(x)), strict=True):
            assert_close(*pair, slack=1000)


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize("spec", [P("x"), P(None, "x")])
def test_a_mesh_of_one_device(spec, kind):
    mesh = mesh_of(1, kind=kind)
    mapped = jax.shard_map(
        jaxops.accelerate(filtered), mesh=mesh, in_specs=(spec, P()), out_specs=spec
    )
    for accelerated in (None, mapped):
        compiled = run_sharded(filtered, mesh, [spec, P()], [X, K], accelerated)
        assert "jaxops_fused" in compiled.as_text()


@on_cpu_devices
@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_both_halves_of_an_outer_gradient_fuse(kind):
    def loss(f):
        return jax.grad(lambda x, k: (f(x, k) ** 2).sum(), (0, 1))

    where = mesh_of(4, kind=kind), [P("x"), P()], [X, K]
    compiled = run_sharded(loss(filtered), *where, loss(jaxops.accelerate(filtered)))
    assert_like_plain_jax(compiled, loss(filtered), *where)
    assert " fft(" not in compiled.as_text()


@on_cpu_devices
@pytest.mark.parametrize("in_shard_map", [False, True])
@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_a_mask_hides_infinities_in_an_outer_gradient(kind, in_shard_map):
    def masked(x):
        return fft.fft(x * (x > 0).astype(x.dtype)).real * 0 + x * (x > 0).astype(x.dtype)

    def gradient(f):
        return lambda x: jax.vjp(f, x)[1](1 / jnp.maximum(x, 0))[0]

    mesh = mesh_of(4, kind=kind)
    inner = (
        jax.shard_map(masked, mesh=mesh, in_specs=P("x"), out_specs=P("x"))
        if in_shard_map
        else masked
    )
    (x,) = placed(mesh, [P("x")], [X])
    actual, expected = (
        compiled_on(mesh, gradient(f), x)(x) for f in (jaxops.accelerate(inner), inner)
    )
    np.testing.assert_allclose(
        np.asarray(actual)[np.isfinite(expected)], np.asarray(expected)[np.isfinite(expected)]
    )


@on_cpu_devices
def test_what_needs_other_devices_is_left_to_xla_between_two_regions():
    def function(x, k):
        y = filtered(x, k)
        jax.debug.callback(seen.append, y.sum())
        return filtered(jnp.roll(y, 1, 0) + jax.random.normal(jax.random.key(0), y.shape), k) + y

    seen, where = [], (mesh_of(4), [P("x"), P()], [X, K])
    compiled = run_sharded(function, *where)
    jax.effects_barrier()
    assert_like_plain_jax(compiled, function, *where)
    assert " fft(" not in compiled.as_text() and len(seen) == 2


@on_cpu_devices
@pytest.mark.parametrize("place", ["constraint", "results", "inner jit", "before the call"])
def test_where_shardings_are_learnt_from(place):
    sharding = jax.NamedSharding(mesh_of(4), P("x"))
    function = {
        "constraint": jax.jit(
            jaxops.accelerate(lambda x, k: lax.with_sharding_constraint(filtered(x, k), sharding))
        ),
        "results": jax.jit(jaxops.accelerate(filtered), out_shardings=sharding),
        "inner jit": jax.jit(jaxops.accelerate(jax.jit(filtered, out_shardings=sharding))),
        "before the call": jax.jit(
            lambda x, k: jaxops.accelerate(filtered)(-lax.with_sharding_constraint(x, sharding), k)
        ),
    }[place]
    compiled = function.lower(X, K).compile()
    assert "f64[4,16,16]{2,1,0} custom-call" in compiled.as_text() and not collectives(compiled)
    result = function(X, K)
    assert result.sharding.is_equivalent_to(sharding, 3)
    assert_close(result, plain_result(filtered, X, K), slack=200)


@on_cpu_devices
def test_a_transform_of_unknown_sharding_is_left_to_xla():
    def function(x):
        return fft.fft(lax.reshape(x, (16, 256), (1, 0, 2)))

    compiled = run_sharded(function, mesh_of(4), [P(None, "x")], [X])
    assert "jaxops_" not in compiled.as_text()
    report = jaxops.explain(function)(*placed(mesh_of(4), [P(None, "x")], [X]))
    assert [(row.action, row.reason) for row in report.rows] == [
        ("xla", "its sharding is not known")
    ]
    assert "with_sharding_constraint" in report.summary


@on_cpu_devices
@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_devices_share_the_threads(kind):
    sharded = placed(mesh_of(4, kind=kind), [P("x")], [X])
    for function in (jaxops.fft.fft, jaxops.accelerate(lambda x: filtered(x, K))):
        text = jax.jit(function).lower(*sharded).as_text()
        assert text.count("local_devices = 4") == text.count("custom_call @jaxops_") > 0
        assert "local_devices" not in jax.jit(function).lower(X).as_text()


@on_cpu_devices
def test_the_switch_and_an_export():
    arguments = placed(mesh_of(4), [P("x"), P()], [X, K])
    with environment(JAXOPS_DISABLE="partition"):
        assert operations(jaxops.accelerate(filtered), *arguments)["fft"] == 2
    export = jax.export.export(
        jax.jit(jaxops.accelerate(filtered)), disabled_checks=jaxops.export_safety_checks()
    )
    restored = jax.export.deserialize(export(*arguments).serialize())
    assert "jaxops_fft" in restored.mlir_module() and "local_devices" not in restored.mlir_module()
    assert_close(restored.call(*arguments), plain_result(filtered, X, K), slack=200)
