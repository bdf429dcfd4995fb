"""Tests calls that are planned once, replayed in CUDA graphs, and run on other streams."""

import gc
import re
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.fft
from jax.experimental import compute_on
from support import assert_close, random_values, widened
from support.operations import every_case

import jaxops
from jaxops._core import native

ALWAYS_CAPTURE = {"xla_gpu_graph_min_graph_size": 1}


@pytest.fixture
def pretend_gpu(monkeypatch):
    """Stands in for a GPU on which every plan takes 1000 bytes, so that lowering needs none."""
    module = SimpleNamespace(workspace=lambda *call: (1000, True))
    monkeypatch.setitem(native.BACKENDS, "cuda", native.Backend(module))
    monkeypatch.setattr(native, "local_gpu", lambda: (module, 0))


def on_another_stream(function):
    decorate = getattr(compute_on, "compute_on2", compute_on.compute_on)
    return decorate(
        function, compute_type="gpu_stream:1", out_memory_spaces=jax.memory.Space.Device
    )


def target_and_spare_bytes(text):
    (call,) = re.findall(r"custom_call @(jaxops_\w+).*-> (.*)", text)
    return call[0], [int(size) for size in re.findall(r"tensor<(\d+)xui8>", call[1])]


@pytest.mark.parametrize(
    ("rows", "target", "barriers"), [(2, "jaxops_dct_capturable", 2), (2**14, "jaxops_dct", 0)]
)
def test_only_small_calls_are_capturable_and_kept_from_slices(pretend_gpu, rows, target, barriers):
    traced = jax.jit(lambda x: jaxops.fft.dct(x)).trace(jax.ShapeDtypeStruct((rows, 1024), "f4"))
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert target_and_spare_bytes(text) == (target, [1000])
    assert text.count("optimization_barrier") == barriers


def test_exported_calls_size_their_own_workspace(pretend_gpu):
    export = jax.export.export(
        jax.jit(lambda x: jaxops.fft.dct(x)),
        platforms=("cuda",),
        disabled_checks=jaxops.export_safety_checks(),
    )
    assert target_and_spare_bytes(export(np.ones(8)).mlir_module()) == ("jaxops_dct", [])


@pytest.mark.cuda
@every_case
def test_capture_inside_scan(case):
    xs = random_values((3, *case.shape), case.dtype)
    compiled = jax.jit(lambda xs: jax.lax.map(case.function, xs)).lower(xs).compile(ALWAYS_CAPTURE)
    module = native.BACKENDS["cuda"].module
    module.start_coverage()
    # Each replay has new values, at new addresses.
    for x in [jnp.array(scale * xs) for scale in (1, 2, 3)]:
        assert_close(compiled(x), np.stack([case.reference(y) for y in np.asarray(x)]), slack=9)
    assert "stream: captured" in module.stop_coverage()


@pytest.mark.cuda
def test_a_loop_plans_nothing():
    def round_trips(x):
        return jax.lax.fori_loop(0, 9, lambda _, x: jaxops.fft.irfft2(jaxops.fft.rfft2(x)), x)

    x, function = random_values((34, 60), np.float32), jax.jit(round_trips)
    function(x).block_until_ready()
    module = native.BACKENDS["cuda"].module
    module.start_coverage()
    assert_close(function(x), x, slack=9)
    assert {point.split(":")[0] for point in module.stop_coverage()} <= {"stream"}


@pytest.mark.cuda
@pytest.mark.parametrize("shape", [(64, 64), (60, 90), (34, 1009)], ids=str)
def test_a_loop_that_xla_leaves_out_of_graphs_is_replayed(shape):
    """Every iteration changes the array, and every run of the loop starts from a new array."""

    def step(_, x):
        return jaxops.fft.fft2(x, norm="ortho")

    x = random_values(shape, np.complex128)
    lowered = jax.jit(lambda x: jax.lax.fori_loop(0, 81, step, x)).lower(x)
    compiled = lowered.compile({"xla_gpu_graph_min_graph_size": 1000})
    module = native.BACKENDS["cuda"].module
    module.start_coverage()
    results = [compiled(scale * x) for scale in range(1, 12)]
    for scale, result in enumerate(results, 1):
        assert_close(result, np.fft.fft2(scale * x, norm="ortho"), slack=100)
    assert ("stream: replayed" in module.stop_coverage()) == (jax.local_device_count() == 1)


@pytest.mark.cuda
def test_an_executable_keeps_its_tables_and_cufft_plans():
    def transforms(x):
        return jaxops.fft.dctn(x), jaxops.fft.ifft2(x)

    x = random_values((360, 1009), np.float64)
    compiled = jax.jit(transforms).lower(x).compile(ALWAYS_CAPTURE)
    jax.block_until_ready(compiled(x))
    # These lengths, smooth and not, are more than the caches hold. Lowering a transform is enough
    # to plan it.
    smooth = sorted({scipy.fft.next_fast_len(n) for n in range(2, 4096)})
    lengths = [*smooth, *range(17 * 19, 17 * 150, 17)]
    jax.jit(lambda x: [jaxops.fft.dct(x, n=2 * n) for n in lengths]).lower(x[0])
    gc.collect()
    cosines, spectrum = compiled(2 * x)
    assert_close(cosines, scipy.fft.dctn(widened(2 * x)))
    assert_close(spectrum, np.fft.ifft2(widened(2 * x)))


@pytest.mark.usefixtures("pretend_gpu")
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_a_transform_on_another_stream_makes_no_call_of_its_own(monkeypatch, dtype):
    monkeypatch.setattr(native, "local_gpu", lambda: None)
    x = jax.ShapeDtypeStruct((8192, 34 * 31), dtype)
    traced = jax.jit(on_another_stream(jaxops.fft.rfft2)).trace(x)
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert len(re.findall(r"= call @.*_xla_stream_annotation", text)) == 1
    assert "@jaxops_fft" in text


def test_accelerate_changes_nothing_on_another_stream():
    """This compares texts, since XLA cannot run the calls that `jax.numpy.fft` makes there."""

    def text(function):
        traced = jax.jit(on_another_stream(function)).trace(np.ones((8, 16), np.float32))
        return traced.lower(lowering_platforms=("cuda",)).as_text()

    def function(x):
        return jnp.fft.irfft(2 * jnp.fft.rfft(x))

    assert text(jaxops.accelerate(function)) == text(function)


@pytest.mark.cuda
@pytest.mark.parametrize(("rows", "is_bare"), [(256, False), (8192, False), (8192, True)])
def test_transforms_on_another_stream(rows, is_bare, monkeypatch):
    """Both streams need workspace at once, and the side stream has the longer queue."""
    if is_bare:
        monkeypatch.setattr(native, "local_gpu", lambda: None)

    def round_trips(x, count):
        for _ in range(count):
            x = jaxops.fft.irfft2(jaxops.fft.rfft2(x))
        return x

    side = on_another_stream(lambda x: round_trips(x, 6))
    x, y = jnp.array(random_values((2, rows, 34 * 31), np.float32))
    both = jax.jit(lambda x, y: (side(x), round_trips(y, 3)))
    compiled = both.lower(x, y).compile()
    assert "_xla_stream_annotation" in compiled.as_text()
    module = native.BACKENDS["cuda"].module
    module.start_coverage()
    for _ in range(5):
        for result, expected in zip(compiled(x, y), (x, y), strict=True):
            assert_close(result, expected, slack=9)
    assert ("stream: memory of its own" in module.stop_coverage()) == is_bare


@pytest.mark.cuda
@pytest.mark.parametrize(
    "function",
    [
        lambda x: jaxops.signal.stft(x, n_fft=64),
        jaxops.signal.hilbert,
        lambda x: jaxops.fft.fft((x > 0).astype(np.int32)),
        jaxops.fft.dctn,
    ],
    ids=["stft", "hilbert", "integers", "dct"],
)
def test_functions_of_several_operations_on_another_stream(function):
    x = jnp.array(random_values((4096, 1024), np.float32))
    result, _ = jax.jit(lambda x: (on_another_stream(function)(x), jnp.sin(x)))(x)
    assert_close(result, function(x), slack=4)


@pytest.mark.cuda
def test_a_dct_reuses_its_workspace_for_each_axis():
    def temporary_bytes(axes):
        lowered = jax.jit(lambda x: jaxops.fft.dctn(x, axes=axes, implementation="native")).lower(x)
        return lowered.compile().memory_analysis().temp_size_in_bytes

    x = jax.ShapeDtypeStruct((257, 257, 257), np.float32)
    assert 0 < temporary_bytes((0, 1, 2)) <= max(temporary_bytes(axis) for axis in range(3))
