"""JAX transforms a marked call as it would any other, and the rewrite comes when it is lowered."""

import re
import types

import jax
import jax.numpy as jnp
import jax.scipy.fft
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify
from jax.experimental.jet import jet
from support import assert_close, on_cpu_devices, run_python
from support.rewriting import assert_same_program, inputs, operations, plain_result

import jaxops
from jaxops._compiler import lowering

fft = jnp.fft
(X,) = inputs("20 64 f8")


def step(x):
    return fft.irfft(fft.rfft(x * x, norm="ortho") * 1j) * x


def loss(function):
    return lambda x: (function(x) ** 2).sum()


CHECKED = {
    "a NaN": lambda x: fft.rfft(jnp.log(-x)),
    "a division by zero": lambda x: fft.rfft(1 / (0 * x)),
    "an index": lambda x: fft.rfft(x[x.argmax() + 99]),
    "an unused NaN beside a mask": lambda x: (jnp.log(-x), fft.rfft((x > 1) * x, norm="ortho"))[1],
    "a NaN before a cosine transform": lambda x: jax.scipy.fft.dct(jnp.log(-x)),
    "the user's own check": lambda x: (checkify.check(x.min() < 0, "none"), fft.rfft(x))[1],
}


@pytest.mark.parametrize("function", CHECKED.values(), ids=CHECKED)
@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_checkify_finds_what_it_finds_without_accelerate(function, wrap):
    expected, actual = (
        wrap(checkify.checkify(f, checkify.all_checks))(jnp.abs(X) + 1)[0].get()
        for f in (function, jaxops.accelerate(function))
    )
    assert expected and actual == expected


def test_a_checked_program_is_still_accelerated():
    checked = checkify.checkify(jaxops.accelerate(step), checkify.index_checks)
    assert operations(checked, X)["jaxops_fused"] == 1


@pytest.mark.parametrize(
    "collective",
    [
        lambda y: lax.ppermute(y, "i", [(i, (i + 1) % 4) for i in range(4)]),
        lambda y: lax.all_to_all(y, "i", 0, 1, tiled=True),
        lambda y: lax.psum(y, "i") * lax.axis_index("i"),
    ],
)
def test_collectives_over_an_outer_vmap(collective):
    def function(x):
        return fft.ifft(collective(fft.fft(x * x)) * 2)

    plain, fast = (jax.vmap(f, axis_name="i") for f in (function, jaxops.accelerate(function)))
    (x,) = inputs("4 8 32 c16")
    assert operations(fast, x)["fft"] == 0
    assert_same_program(plain, x, accelerated=fast)


@pytest.mark.parametrize(
    "call",
    [
        lambda f: f(X),
        lambda f: jax.grad(loss(f))(X),
        lambda f: jax.grad(loss(jax.checkpoint(f)))(X),
        lambda f: jax.vmap(f)(X),
        lambda f: f(X, types.SimpleNamespace()),
        lambda f: jax.grad(lambda x: (f(x, types.SimpleNamespace()) ** 2).sum())(X),
        lambda f: checkify.checkify(f)(X),
    ],
)
def test_eager_calls_are_rewritten_too(call, monkeypatch):
    programs, rewritten = [], lowering._rewritten

    def record(*arguments):
        programs.append(str(result := rewritten(*arguments)))
        return result

    monkeypatch.setattr(lowering, "_rewritten", record)
    call(jaxops.accelerate(lambda x, *unused: step(x)))
    assert programs and all("call=jaxops_" in text for text in programs)


def in_every_body():
    with_jvp, with_vjp = jax.custom_jvp(step), jax.custom_vjp(step)
    with_jvp.defjvps(lambda tangent, _, x: fft.irfft(fft.rfft(tangent * x) * 1j))
    with_vjp.defvjp(lambda x: (step(x), x), lambda x, cotangent: (step(x) * cotangent,))
    return {
        "jax_remat3": jax.grad(loss(jax.checkpoint(step))),
        "jax_custom_jvp3": lambda x: (with_jvp(x), jax.grad(loss(with_jvp))(x), cosines(x)),
        "jax_custom_vjp3": lambda x: (with_vjp(x), jax.grad(loss(with_vjp))(x)),
        "jax_scan3": lambda x: lax.scan(lambda y, _: (step(y) + x,) * 2, x, length=2)[1],
    }


def cosines(x):
    return jax.scipy.fft.dct(x)


@pytest.mark.parametrize("flag", in_every_body())
def test_jaxs_coming_primitives(flag):
    if not hasattr(jax.config, flag):
        pytest.skip("this JAX has no such option")
    expected, was = plain_result(in_every_body()[flag], X), getattr(jax.config, flag)
    jax.config.update(flag, True)
    try:
        function = in_every_body()[flag]
        counts = operations(jaxops.accelerate(function), X)
        rows = jaxops.explain(function)(X).rows
        actual = jax.jit(jaxops.accelerate(function))(X)
    finally:
        jax.config.update(flag, was)
    assert counts["fft"] == 0
    assert 0 < counts["jaxops_fused"] == sum(row.action == "fused" for row in rows)
    jax.tree.map(lambda x, y: assert_close(x, y, slack=100), actual, expected)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: fft.ifft(jnp.exp(fft.fft(x, norm="ortho")) * (x.real > 0)),
        lambda x: cosines(x.real),
    ],
)
@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_jet(function, wrap):
    def series(function):
        return wrap(lambda z: jet(function, (z,), ((z, 2 * z),)))(X[:2] + 0j)

    actual, expected = map(series, (jaxops.accelerate(function), function))
    jax.tree.map(lambda x, y: assert_close(x, np.asarray(y), slack=100), actual, expected)


def test_python_sees_values_when_jit_is_disabled():
    fast = jaxops.accelerate(lambda x: fft.rfft(x) if x.sum() > 0 else -x)
    with jax.disable_jit():
        assert_close(fast(abs(X)), np.fft.rfft(abs(X)))
        assert_close(fast(-abs(X)), abs(X))


@pytest.mark.parametrize("mode", [jax.disable_jit, jax.ensure_compile_time_eval])
def test_modes_in_which_jax_runs_operations_while_it_traces(mode):
    def function(x):
        return step((x > 0) * x).at[0].set(0)

    with mode():
        result, report = jaxops.accelerate(function)(X), jaxops.explain(function)(X)
    assert_close(result, plain_result(function, X), slack=20)
    assert any(row.action == "fused" for row in report.rows)


def test_debug_nans_names_the_operation():
    with jax.debug_nans(True), pytest.raises(FloatingPointError, match="log"):
        jaxops.accelerate(lambda x: fft.rfft(jnp.log(-abs(x))))(X)


def test_an_inner_call_keeps_its_own_option():
    def convolve(x):
        return jnp.convolve(x, x[:1000], "same")

    inner, x = jaxops.accelerate(convolve, large_convolutions=True), np.ones(5000, "f4")
    outer = jaxops.accelerate(lambda x: inner(x) + convolve(fft.irfft(fft.rfft(x), norm="ortho")))
    assert operations(outer, x, platform="cpu")["convolution"] == 1


def test_a_function_that_is_called_twice_is_lowered_once():
    fast = jaxops.accelerate(step)
    text = jax.jit(lambda x: fast(fast(-x) + x) + fast(2 * x)).lower(X).as_text()
    assert text.count("@jaxops_fused") == 1


def test_export_for_several_platforms():
    platforms = ("cpu", "cuda", "tpu")
    exported = jax.export.export(
        jax.jit(jaxops.accelerate(step)),
        platforms=platforms,
        disabled_checks=jaxops.export_safety_checks(),
    )(X)
    assert "@jaxops_fft" in exported.mlir_module() and "stablehlo.fft" in exported.mlir_module()
    restored = jax.export.deserialize(exported.serialize())
    assert_close(restored.call(X), plain_result(step, X), slack=20)


UNMARKED = """
import sys
import jax, jax.numpy as jnp
if sys.argv[-1] == "with": import jaxops
inner = jax.jit(lambda x: jnp.cumsum(jnp.fft.irfft(jnp.fft.rfft(x))))
outer = jax.jit(lambda x: inner(inner(x)) + jax.nn.gelu(x))
x = jax.ShapeDtypeStruct((8,), "float32")
print(outer.lower(x).as_text(debug_info=True))
print(jax.export.export(outer, platforms=("cpu", "tpu"))(x).mlir_module_serialized)
"""


def test_an_unmarked_jit_lowers_and_exports_as_it_does_without_jaxops():
    without, with_jaxops = (run_python("-c", UNMARKED, flag) for flag in ("without", "with"))
    assert "stablehlo.fft" in without.stdout and with_jaxops.stdout == without.stdout


@on_cpu_devices
def test_a_marked_call_sees_the_shardings_of_the_users_arguments(monkeypatch):
    seen, rewritten = [], lowering._rewritten

    def record(program, mark, name, ctx, operands):
        (x,) = operands
        seen.append(str(x.owner.owner.attributes["arg_attrs"][x.arg_number]["sdy.sharding"]))
        return rewritten(program, mark, name, ctx, operands)

    monkeypatch.setattr(lowering, "_rewritten", record)
    mesh, fast = jax.sharding.Mesh(jax.devices()[:2], "a"), jaxops.accelerate(step)
    for spec in (jax.P("a"), jax.P(None, "a")):
        jax.jit(lambda x: fast(x) + 1).lower(jax.device_put(X, jax.NamedSharding(mesh, spec)))
    assert [re.search(r"\[\{.*\]", text)[0] for text in seen] == ['[{"a"}, {}]', '[{}, {"a"}]']


LATE_THREAD = """
import threading
from unittest import mock
import jax, jax.numpy as jnp, jaxops
from jaxops._core import native
from jaxops._compiler.codegen import nvrtc

if jax.default_backend() != "gpu":
    stand_in = mock.Mock()
    nvrtc.native = mock.Mock(local_gpu=lambda: (stand_in, 0))
    native.BACKENDS["cuda"] = native.BACKENDS["cpu"]

def lower(n):
    fast = jax.jit(jaxops.accelerate(lambda x: jnp.fft.fft(x * x)))
    return fast.trace(jax.ShapeDtypeStruct((8, n), "complex64")).lower(lowering_platforms=("cuda",))

def late():
    threading.main_thread().join()
    print("is fused:", "jaxops_fused" in lower(64).as_text())

threading.Thread(target=late).start()
"""


def test_lowering_for_a_gpu_after_the_main_thread_has_ended():
    result = run_python("-c", LATE_THREAD)
    assert "is fused: True" in result.stdout, result.stderr


@pytest.mark.parametrize("wrapper", [jax.custom_jvp, jax.custom_vjp])
@pytest.mark.parametrize("primal", [lambda x: (x > 0).astype(x.dtype), lambda x: jnp.zeros_like(x)])
def test_an_outer_grad_keeps_the_custom_derivative_of_a_mask_or_a_constant(wrapper, primal):
    estimator = wrapper(primal)
    if wrapper is jax.custom_jvp:
        estimator.defjvp(lambda xs, tangents: (primal(*xs), *tangents))
    else:
        estimator.defvjp(lambda x: (primal(x), None), lambda _, cotangent: (cotangent,))

    def function(x):
        masked = (estimator(x) + (x > 0).astype(x.dtype)) * estimator(x) * jnp.fft.fft(x).real
        return (abs(jnp.fft.fft(jax.lax.pad(masked + 1, estimator(x[0]), [(1, 0, 0)]))) ** 2).sum()

    gradient = jax.grad(jaxops.accelerate(function))
    assert_same_program(jax.grad(function), *inputs("16 f8"), accelerated=gradient)
