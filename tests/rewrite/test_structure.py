"""accelerate at any depth, and under JAX's transformations."""

import jax
import jax.numpy as jnp
import jax.scipy.signal
import numpy as np
import pytest
from jax import lax
from jax.experimental import io_callback
from jax.extend.core import Primitive
from jax.interpreters import mlir
from support import assert_close
from support.rewriting import (
    assert_same_program,
    inputs,
    native_transforms,
    operations,
    plain_result,
)

import jaxops
from jaxops._core import native

GAINS = np.linspace(1, 2, 5)[:, None]
(X,) = inputs("8 4 f8")


def smooth(x):
    spectrum = jnp.fft.rfft(x, axis=0, norm="ortho")
    return jnp.fft.irfft(spectrum / GAINS, axis=0, norm="ortho")


def step(x):
    return jnp.sin(smooth(x))


# Their rules are wrong on purpose, so that losing them shows.
with_jvp, with_vjp = jax.custom_jvp(step), jax.custom_vjp(step)
with_jvp.defjvp(lambda xs, ts: (step(*xs), 3 * smooth(*ts)))
with_vjp.defvjp(lambda x: (step(x), x), lambda x, cotangent: (5 * smooth(x * cotangent),))


def solve(x):
    return lax.custom_linear_solve(
        lambda y: 2 * smooth(y), x, lambda _, y: smooth(y), symmetric=True
    )


def on_one_device(x):
    mesh = jax.sharding.Mesh(jax.devices()[:1], "a")
    return jax.shard_map(step, mesh=mesh, in_specs=jax.P(None, "a"), out_specs=jax.P(None, "a"))(x)


NESTED = {
    "jit": lambda x: jax.jit(step)(jax.jit(step, keep_unused=True)(x)),
    "scan": lambda x: lax.scan(lambda y, z: (step(y) * z, step(y + 1)), x, x[0])[1],
    "cond": lambda x: lax.switch(x.argmax() % 3, [step, smooth, lambda y: step(2 * y)], x),
    "checkpoint": lambda x: jax.checkpoint(lambda y: step(step(y)))(x),
    "custom_jvp": with_jvp,
    "custom_vjp": with_vjp,
    "custom_linear_solve": solve,
    "all at once": lambda x: lax.map(jax.checkpoint(lambda z: with_jvp(solve(x * z))), x[0]),
    "jax.scipy.signal": lambda x: jax.scipy.signal.fftconvolve(x, x[:3, :2], "same"),
}


def loss(function):
    return lambda x: (function(x) ** 2).sum()


def assert_all_native(function, *arguments):
    counts = operations(function, *arguments)
    assert native_transforms(counts) and not counts["fft"] and not counts["transpose"], counts


@pytest.mark.parametrize("name", NESTED)
def test_every_fft_is_reached(name):
    function = NESTED[name]
    both = jax.value_and_grad(loss(function))
    assert_all_native(jaxops.accelerate(function), X)
    assert_all_native(jaxops.accelerate(both), X)
    assert_same_program(both, X)
    outside = jax.value_and_grad(loss(jaxops.accelerate(function)))
    assert operations(outside, X)["fft"] == 0
    assert_same_program(both, X, accelerated=outside)


def test_while_and_its_condition():
    def function(x):
        return lax.while_loop(lambda y: abs(smooth(y)).max() > 0.3, lambda y: step(y) / 2, x)

    assert_all_native(jaxops.accelerate(function), X)
    assert_same_program(function, X)


def test_shard_map():
    for wrap in (lambda f: f, lambda f: jax.grad(loss(f))):
        assert_all_native(jaxops.accelerate(wrap(on_one_device)), X)
        expected = plain_result(wrap(step), X)
        assert_close(jax.jit(wrap(jaxops.accelerate(on_one_device)))(X), expected, slack=20)


TRANSFORMATIONS = {
    "vmap": lambda f: lambda x: jax.vmap(f, 1, 2)(jnp.stack([x, 2 * x], 1)),
    "jvp": lambda f: lambda x: jax.jvp(f, (x,), (x**2,)),
    "hessian": lambda f: jax.hessian(loss(f)),
    "jacrev of jacrev": lambda f: jax.jacrev(jax.grad(loss(f))),
    "scan": lambda f: jax.grad(loss(lambda x: lax.fori_loop(0, 3, lambda _, y: f(y), x))),
    "checkpoint": lambda f: jax.grad(loss(jax.checkpoint(f))),
    "accelerate": jaxops.accelerate,
}


@pytest.mark.parametrize("transform", TRANSFORMATIONS.values(), ids=TRANSFORMATIONS)
def test_either_order(transform):
    for accelerated in (transform(jaxops.accelerate(step)), jaxops.accelerate(transform(step))):
        assert operations(accelerated, X)["fft"] == 0
        assert_same_program(transform(step), X, accelerated=accelerated)


def test_without_jit():
    expected = plain_result(jax.grad(loss(step)), X)
    assert_close(jax.grad(loss(jaxops.accelerate(step)))(X), expected, slack=20)
    with jax.disable_jit():
        assert_close(jax.grad(loss(jaxops.accelerate(step)))(X), expected, slack=20)
    transposed = jax.linear_transpose(jaxops.accelerate(smooth), X)(X)[0]
    assert_close(transposed, plain_result(smooth, X), slack=20)


@pytest.mark.parametrize("shape", ["8, 4", "8, batch"])
def test_export_holds_native_calls(shape):
    x = jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape), X.dtype)
    checks = jaxops.export_safety_checks()
    exported = jax.export.export(jax.jit(jaxops.accelerate(step)), disabled_checks=checks)(x)
    assert "@jaxops_fft" in exported.mlir_module()
    restored = jax.export.deserialize(exported.serialize(vjp_order=1)).call
    for function in (restored, jaxops.accelerate(restored)):
        actual = jax.value_and_grad(loss(function))(X)
        jax.tree.map(
            assert_close,
            actual,
            plain_result(jax.value_and_grad(loss(step)), X),
            ("", ""),
            (20, 20),
        )


def test_other_platforms_and_a_missing_module_run_the_program_as_it_was(monkeypatch, recwarn):
    def function(x):
        return jax.scipy.fft.dct(step(x), axis=0)

    monkeypatch.setitem(native.BACKENDS, "cuda", native.Backend(None, "it was not built"))
    for platform in ("tpu", "cuda"):
        plain, fast = (
            operations(f, X, platform=platform) for f in (function, jaxops.accelerate(function))
        )
        assert fast["fft"] == 3 and not fast - plain
    assert not recwarn


def test_callbacks_run_once_and_in_order():
    log = []

    def function(x):
        io_callback(lambda: log.append("first"), None, ordered=True)
        y = jnp.fft.fft(x, axis=0)
        for _ in range(2):
            io_callback(lambda y: log.append(y.shape), None, y, ordered=True)
        jax.jit(lambda: io_callback(lambda: log.append("last"), None, ordered=True))()
        return y * 2

    fast = jaxops.accelerate(function)
    assert jax.make_jaxpr(fast)(X).effects == jax.make_jaxpr(function)(X).effects
    jax.block_until_ready(jax.jit(fast)(X))
    jax.effects_barrier()
    assert log == ["first", (8, 4), (8, 4), "last"]


def test_references_are_read_and_written_in_order():
    def function(x):
        total = jax.new_ref(x)

        def add(i, _):
            total[...] = step(total[...]) + total[...] * i

        lax.fori_loop(0, 3, add, None)
        return jnp.fft.fft(total[...], axis=0)

    assert_all_native(jaxops.accelerate(function), X)
    assert_same_program(function, X)


def test_another_librarys_primitive_is_not_entered():
    twice = Primitive("twice")
    twice.def_abstract_eval(lambda x, body: x)

    def run(x, body):
        return jax.core.eval_jaxpr(body.jaxpr, body.consts, 2 * x)[0]

    mlir.register_lowering(twice, mlir.lower_fun(run, multiple_results=False))

    def function(x):
        return step(twice.bind(x, body=jax.make_jaxpr(step)(x)))

    counts = operations(jaxops.accelerate(function), X)
    assert counts["fft"] == 2 and native_transforms(counts)
    assert "inside the primitive twice" in jaxops.explain(function)(X).rows[0].reason
    assert_same_program(function, X)


def test_the_report_accounts_for_the_solver_of_a_custom_root():
    def function(x):
        return lax.custom_root(lambda y: y - x, x, lambda _, y: x + 0 * step(y), lambda _, y: y)

    rows = [row for row in jaxops.explain(function)(X).rows if "fft" in row.operation]
    left = [row for row in rows if row.action == "xla"]
    assert len(rows) == 2
    assert len(left) == operations(jaxops.accelerate(function), X)["fft"]
    assert_same_program(function, X)


def test_a_long_function_that_is_called_often_stays_one_function():
    @jax.jit
    def long(x):
        for _ in range(20):
            x = step(x)
        return x

    fast = jaxops.accelerate(lambda x: long(long(long(x))))
    in_text = jax.jit(fast).lower(X).as_text().count("custom_call @jaxops_")
    assert native_transforms(operations(fast, X)) == 3 * in_text > 0


@pytest.mark.thorough
def test_a_third_partys_solver():
    exponax = pytest.importorskip("exponax")
    stepper = exponax.stepper.KuramotoSivashinsky(2, 30.0, 24, 0.1)
    (start,) = inputs("1 24 24 f8")
    both = jax.value_and_grad(loss(exponax.rollout(stepper, 5)))
    assert operations(jaxops.accelerate(both), start)["fft"] == 0
    assert_same_program(both, start, slack=1000)
    assert_close(
        jaxops.accelerate(stepper)(start), plain_result(lambda x: stepper(x), start), slack=1000
    )
