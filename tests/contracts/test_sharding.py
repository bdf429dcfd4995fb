"""Shards of batch axes never move, and sharding any other axis never gives a wrong answer."""

import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from support import assert_close, compiled_text, on_cpu_devices, random_values
from support.operations import every_case

import jaxops
from jaxops._core import operation

AUTO, EXPLICIT = AxisType.Auto, AxisType.Explicit


def mesh_of(axis_type, shape=(2, 2)):
    devices = np.array(jax.devices()[: np.prod(shape)]).reshape(shape)
    return Mesh(devices, ("x", "y"), axis_types=(axis_type,) * 2)


def collectives(function, *arguments):
    pattern = r" (all-gather|all-to-all|all-reduce|collective-permute)(?:-start)?\("
    return re.findall(pattern, compiled_text(function, *arguments))


def with_gradient(function):
    def both(x):
        y, pull_back = jax.vjp(function, x)
        return y, pull_back(y)[0]

    return both


def batched(case):
    """Returns the case's function, input and results, with a batch axis in front and at the end."""
    function = with_gradient(jax.vmap(jax.vmap(case.function, -1, -1)))
    x = random_values((4, *case.shape, 6), case.dtype)
    return function, x, jax.jit(function)(x)


def assert_results(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert_close(ours, np.asarray(theirs), slack=10)


@on_cpu_devices
@every_case
@pytest.mark.parametrize("style", ["auto", "explicit", "manual", "partly manual"])
def test_batch_axes_need_no_communication(case, style):
    function, x, expected = batched(case)
    mesh = mesh_of(EXPLICIT if style == "explicit" else AUTO)
    specs = tuple(P("x", *[None] * (y.ndim - 2), "y") for y in expected)
    if style == "manual":
        function = jax.shard_map(function, mesh=mesh, in_specs=specs[1], out_specs=specs)
    elif style == "partly manual":
        function = jax.shard_map(
            function, mesh=mesh, in_specs=P("x"), out_specs=P("x"), axis_names={"x"}
        )
    with jax.set_mesh(mesh):
        x = jax.device_put(x, specs[1])
        compiled = jax.jit(function).lower(x).compile()
        results = compiled(x)
    assert not re.search(r" (all-\w+|collective-permute)[-\w]*\(", compiled.as_text())
    assert "jaxops_" in compiled.as_text()
    assert_results(results, expected)
    for result, spec in zip(results, specs, strict=True):
        assert result.sharding.is_equivalent_to(NamedSharding(mesh, spec), result.ndim)


@on_cpu_devices
@every_case
@pytest.mark.xfail(
    jax.__version_info__ < (0, 12),
    raises=jax.errors.JaxRuntimeError,
    reason="XLA's own CPU FFT can fail a layout check after partitioning",
)
def test_xla_lowering_on_an_explicit_mesh(case):
    function = with_gradient(jax.vmap(partial(case.function, implementation="xla")))
    x = random_values((4, *case.shape), case.dtype)
    expected = jax.jit(with_gradient(jax.vmap(case.function)))(x)
    with jax.set_mesh(mesh_of(EXPLICIT)):
        results = jax.jit(function)(jax.device_put(x, P("x")))
    assert_results(results, expected)
    assert [jax.typeof(result).sharding.spec[0] for result in results] == ["x", "x"]


@on_cpu_devices
def test_one_mapped_bound_on_an_explicit_mesh():
    x, bounds = random_values((4, 5, 5), np.float32), np.arange(4)
    with jax.set_mesh(mesh_of(EXPLICIT)):
        result = jax.vmap(jaxops.band_part, (0, 0, None))(*jax.device_put((x, bounds), P("x")), -1)
    np.testing.assert_array_equal(result, [np.triu(x[i], -i) for i in bounds])


@on_cpu_devices
@pytest.mark.parametrize(
    "function",
    [
        partial(jaxops.fft.fft, n=4),
        partial(jaxops.matrix_diag, num_rows=0, num_cols=3),
        partial(jaxops.fftconvolve, in2=np.ones((1, 3)), axes=1),
        partial(jaxops.fftconvolve, np.ones((1, 3)), mode="same", axes=1),
    ],
)
def test_empty_lines_keep_their_batch_sharding(function):
    with jax.set_mesh(mesh_of(EXPLICIT)):
        result = function(jax.device_put(np.ones((4, 0)), P("x")))
    assert jax.typeof(result).sharding.spec[0] == "x"


@on_cpu_devices
@pytest.mark.parametrize("spec", [P("x", None), P(None, "x")], ids=str)
def test_image_convolution_names_itself_in_refusing_a_sharded_axis(spec):
    with jax.set_mesh(mesh_of(EXPLICIT)):
        image = jax.device_put(np.ones((8, 8)), spec)
        with pytest.raises(ValueError, match=f"^fftconvolve: axis {list(spec).index('x')} is one"):
            jaxops.fftconvolve(image, np.ones((3, 3)))


@on_cpu_devices
@every_case
def test_any_sharded_axis_gives_the_right_answer(case):
    """Constraints may split an axis unevenly, so they can shard every axis of input and output."""
    function, x, expected = batched(case)
    mesh = mesh_of(AUTO)

    def split(array, axis):
        spec = P(*[None] * min(axis, array.ndim - 2), "x")
        return jax.lax.with_sharding_constraint(array, NamedSharding(mesh, spec))

    @jax.jit
    def every_axis(x):
        return [[split(y, axis) for y in function(split(x, axis))] for axis in range(1, x.ndim - 1)]

    for results in every_axis(x):
        assert_results(results, expected)


@on_cpu_devices
@pytest.mark.parametrize(
    "function",
    [
        lambda x: jaxops.band_part(x, 0, 0),
        jaxops.tensor_diag,
        jaxops.matrix_diag_part,
        jaxops.fft.rfft,
        jaxops.fft.dct,
        lambda x: jaxops.fftconvolve(x, x, axes=1),
    ],
)
def test_explicit_mesh_says_what_to_do_about_an_acted_axis(function):
    with jax.set_mesh(mesh_of(EXPLICIT)), pytest.raises(ValueError, match=r"axis 1 .*reshard"):
        function(jax.device_put(np.ones((4, 4)), P(None, "x")))


@on_cpu_devices
@pytest.mark.parametrize("axis_type", [AUTO, EXPLICIT])
def test_transpose_permutes_the_sharding(axis_type):
    mesh = mesh_of(axis_type, (2, 4))
    values = random_values((8, 6, 12, 3), np.float32)
    x = jax.device_put(values, NamedSharding(mesh, P(None, "x", "y")))
    result = jaxops.nhwc_to_nchw(x)
    np.testing.assert_array_equal(result, np.moveaxis(values, -1, 1))
    assert result.sharding.is_equivalent_to(NamedSharding(mesh, P(None, None, "x", "y")), 4)
    if axis_type == EXPLICIT:
        assert not re.search(r" (copy|fusion|transpose)\(", compiled_text(jaxops.nhwc_to_nchw, x))


@on_cpu_devices
@pytest.mark.parametrize("style", ["auto", "explicit", "manual"])
def test_gradient_of_a_shared_filter_is_one_all_reduce(style):
    def convolve(x, taps):
        return jaxops.fftconvolve(x, taps, "causal", 1)

    def gradient_of(function):
        return jax.grad(lambda taps, x: jnp.sum(function(x, taps) ** 2))

    x, taps = random_values((8, 20), np.float64), random_values((1, 5), np.float64)
    expected = np.asarray(gradient_of(convolve)(taps, x))
    with jax.set_mesh(mesh_of(EXPLICIT if style == "explicit" else AUTO)):
        if style == "manual":
            convolve = jax.shard_map(convolve, in_specs=(P("x"), P()), out_specs=P("x"))
        x = jax.device_put(x, P("x"))
        assert_close(jax.jit(gradient_of(convolve))(taps, x), expected, slack=10)
        assert collectives(gradient_of(convolve), taps, x) == ["all-reduce"]


@every_case
def test_partitioned_calls_on_this_device(case, monkeypatch):
    """One GPU never needs partitioned calls, so the test forces them to check that they run."""
    function, x, expected = batched(case)
    monkeypatch.setattr(
        operation, "is_partitioned", lambda ctx, result: any(a is not None for a in result.sources)
    )
    assert_results(jax.jit(lambda x: function(x))(x), expected)
