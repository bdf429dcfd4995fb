"""`enable` accelerates whole programs, and leaves `jax.jit` and all other programs as they are."""

import copy
import functools
import threading

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify, io_callback
from jax.sharding import NamedSharding, PartitionSpec
from support import assert_close, compiled_text, library, on_cpu_devices, random_values, run_python
from support.rewriting import environment, inputs, plain_result

import jaxops
from jaxops._compiler import lowering
from jaxops._process import enabling

fft = jnp.fft
X, K = inputs("16 48 f4", "25 c8")


def smooth(x, k):
    return fft.irfft(fft.rfft(x) * k)


EXPECTED = np.fft.irfft(np.fft.rfft(X.astype("f8")) * K)


@pytest.fixture(autouse=True)
def _enabled():
    jaxops.enable()
    yield
    jaxops.disable()


@pytest.fixture
def accelerated(monkeypatch):
    """Lists the name of each program that the compiler has given a kernel."""
    names = []

    def observe(name, program, forms):
        actions = {x.action for form in forms.values() for x in form.decisions}
        names.extend([name] * bool(actions & {"native", "fused"}))

    monkeypatch.setattr(enabling, "observers", [observe])
    return names


def is_accelerated(jitted, *arguments, **keywords):
    text = jitted.lower(*arguments, **keywords).as_text()
    return "@jaxops_" in text and "stablehlo.fft" not in text


def test_disable_undoes_any_number_of_calls(accelerated):
    jitted = jax.jit(smooth)
    for _ in range(2):
        jaxops.enable()
        assert is_accelerated(jitted, X, K)
        assert_close(jitted(X, K), EXPECTED)
    for _ in range(2):
        jaxops.disable()
        assert not is_accelerated(jitted, X, K)
        assert_close(jitted(X, K), EXPECTED)
    jaxops.enable()
    assert is_accelerated(jitted, X, K)
    assert len(accelerated) <= 1


def test_a_function_that_has_run_before_is_compiled_again(accelerated):
    jaxops.disable()
    jitted = jax.jit(lambda x, k: smooth(x, k))
    jitted(X, K)
    assert not accelerated
    jaxops.enable()
    jitted(X, K)
    assert len(accelerated) == 1


def test_importing_changes_nothing():
    program = """
import jax
from jax._src.interpreters import mlir
before = jax.jit, mlir.lower_jaxpr_to_module
import jaxops
jaxops.disable()
assert before == (jax.jit, mlir.lower_jaxpr_to_module)
print(jax.jit(jax.numpy.fft.fft).lower(jax.numpy.ones(8)).as_text())
"""
    assert "jaxops" not in run_python("-c", program).stdout


def network(weights, x):
    return weights - jax.grad(lambda weights: jnp.tanh(x @ weights.T).sum())(weights)


@pytest.mark.parametrize(
    ("function", "types", "platform"),
    [
        (network, [(2048, 2048), (8, 2048)], None),
        (lambda x: lax.scan(lambda c, y: (c + y, jnp.where(y > 0, c, 0)), x[0], x), [(4, 4)], None),
        (lambda x: x.T, [(8, 8)], None),
        (lambda x, y: jax.scipy.signal.convolve2d(x, y, "same"), [(128, 128), (33, 33)], None),
        (smooth, [(16, 48), (25,)], "tpu"),
    ],
)
def test_a_program_with_nothing_to_gain_is_the_same(function, types, platform):
    def text():
        traced = jax.jit(function).trace(*(jax.ShapeDtypeStruct(shape, "f4") for shape in types))
        return traced.lower(lowering_platforms=platform and (platform,)).as_text()

    ours = text()
    jaxops.disable()
    assert ours == text()


def test_the_compiler_does_not_run_for_such_a_program(monkeypatch):
    monkeypatch.setattr(lowering, "compile_program", pytest.fail)
    types = (jax.ShapeDtypeStruct(shape, "f4") for shape in [(2048, 2048), (8, 2048)])
    assert "jaxops" not in jax.jit(network).lower(*types).as_text()


def test_a_large_transpose_by_itself_is_native():
    function = jax.jit(lambda x: jax.jit(jnp.transpose)(x).reshape(-1))
    assert is_accelerated(function, jax.ShapeDtypeStruct((4100, 2048), "f4"))


def test_the_option():
    blur = jax.jit(lambda x, y: jax.scipy.signal.convolve2d(x, y, "same"))
    arguments = inputs("256 256 f4", "33 33 f4")
    jaxops.enable(large_convolutions=True)
    assert is_accelerated(blur, *arguments)
    jaxops.enable()
    assert not is_accelerated(blur, *arguments)
    with pytest.raises(TypeError, match="enable: large_convolutions must be a bool, got 'yes'"):
        jaxops.enable(large_convolutions="yes")


def test_static_and_donated_arguments():
    @functools.partial(jax.jit, static_argnames="n", donate_argnums=0)
    def function(x, unused, *, n):
        return fft.irfft(fft.rfft(x) * K, n)

    x = jnp.array(X)
    assert is_accelerated(function, x, 1.0, n=48)
    assert function.eval_shape(x, 1.0, n=6).shape == (16, 6)
    assert "jaxops" not in str(function.trace(x, 1.0, n=48).jaxpr)
    assert_close(function(x, 1.0, n=48), EXPECTED)
    assert x.is_deleted()


def test_methods_copies_and_pickles(accelerated):
    class Solver:
        @functools.partial(jax.jit, static_argnums=0)
        def step(self, x):
            return smooth(x, K)

    jitted = jax.jit(lambda x: fft.irfft(fft.rfft(x) * K))
    for function in (
        Solver().step,
        copy.deepcopy(jitted),
        cloudpickle.loads(cloudpickle.dumps(jitted)),
    ):
        accelerated.clear()
        assert_close(function(X), EXPECTED)
        assert accelerated


def test_the_persistent_cache_keeps_both_forms_apart(tmp_path):
    program = """
import jax, jax.numpy as jnp, jaxops
hits = []
jax.monitoring.register_event_listener(lambda event, **_: hits.append(event.endswith("hits")))
function = jax.jit(lambda x: jnp.fft.ifft(x * jnp.fft.fft(x)))
for switch in (jaxops.enable, jaxops.disable):
    switch()
    compiled = function.lower(jax.ShapeDtypeStruct((4, 64), "complex64")).compile()
    print("jaxops_" in compiled.as_text(), sum(hits))
"""
    settings = {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    outputs = [run_python("-c", program, **settings).stdout.split() for _ in range(2)]
    assert outputs == [["True", "0", "False", "0"], ["True", "1", "False", "2"]]


def with_effects(x, k):
    total = jax.new_ref(jnp.zeros_like(x))
    total[...] += smooth(x, k)
    seen = io_callback(np.asarray, jax.typeof(x), total[...], ordered=True)
    return seen, 1.0, x


@pytest.mark.parametrize(
    "function",
    [
        jax.grad(lambda x, k: (jax.jit(smooth)(x, k) ** 2).sum()),
        jax.vmap(jax.jit(smooth), (0, None)),
        lambda x, k: lax.fori_loop(0, 3, lambda _, y: smooth(y, k), x),
        lambda x, k: checkify.checkify(jax.jit(smooth), checkify.float_checks)(x, k)[1],
        jax.jit(jaxops.accelerate(smooth)),
        jax.jit(with_effects),
        smooth,
    ],
    ids=["grad", "vmap", "loop", "checkify", "accelerate", "effects", "eager"],
)
def test_ways_to_call(function, accelerated):
    jax.clear_caches()
    result = function(X, K)
    assert accelerated
    jaxops.disable()
    jax.tree.map(functools.partial(assert_close, slack=5), result, plain_result(function, X, K))


def test_a_reference_as_an_argument(accelerated):
    @jax.jit
    def update(state):
        state[...] = smooth(state[...], K)

    update(state := jax.new_ref(jnp.array(X)))
    assert accelerated
    assert_close(state[...], EXPECTED)


def test_tokens(accelerated):
    function = jax.jit(lambda x, token: (smooth(x, K), lax.after_all(token)))
    assert_close(function(X, lax.create_token())[0], EXPECTED)
    assert accelerated


def test_other_threads_are_accelerated():
    seen = []
    thread = threading.Thread(target=lambda: seen.append(is_accelerated(jax.jit(smooth), X, K)))
    thread.start()
    thread.join()
    assert seen == [True]


@on_cpu_devices
@pytest.mark.parametrize("kind", [jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit])
def test_shardings(kind):
    mesh = jax.make_mesh((8,), ("batch",), (kind,))
    rows, whole = (NamedSharding(mesh, PartitionSpec(*names)) for names in (["batch"], []))
    function = jax.jit(smooth, in_shardings=(rows, whole), out_shardings=rows)
    arguments = jax.device_put((X, K), (rows, whole))
    text = compiled_text(function, *arguments)
    assert "jaxops_fused" in text and "all-gather" not in text
    assert function(*arguments).sharding == rows
    assert_close(function(*arguments), EXPECTED)


@on_cpu_devices
def test_shard_map_with_jaxs_own_checks(accelerated):
    mesh = jax.make_mesh((8,), ("batch",), (jax.sharding.AxisType.Auto,))
    rows = PartitionSpec("batch")
    mapped = jax.shard_map(lambda x: smooth(x, K), mesh=mesh, in_specs=rows, out_specs=rows)
    with jax.enable_checks():
        assert_close(jax.jit(mapped)(X), EXPECTED)
    assert accelerated


@on_cpu_devices
def test_pmap(accelerated):
    result = jax.pmap(smooth, in_axes=(0, None))(X.reshape(8, 2, 48), K)
    assert accelerated
    assert_close(np.reshape(result, X.shape), EXPECTED)


def test_an_export_needs_no_jaxops():
    exported = jax.export.export(jax.jit(smooth))(X, K)
    assert "@jaxops" not in exported.mlir_module()
    assert_close(exported.call(X, K), EXPECTED)


def test_flax(accelerated):
    nnx = library("flax.nnx")
    model = nnx.Sequential(nnx.BatchNorm(48, rngs=nnx.Rngs(0)), lambda x: smooth(x, K))
    nnx.jit(lambda model, x: model(x))(model, X)
    assert accelerated
    assert_close(model.layers[0].mean[...], 0.01 * X.mean(0), slack=20)


def test_equinox(accelerated):
    step = library("equinox").filter_jit(lambda x, function: function(x, K))
    assert_close(step(X, smooth), EXPECTED)
    assert accelerated


def test_ipython(tmp_path):
    program = """
import jax
from IPython.core.interactiveshell import InteractiveShell
for magic in ("load_ext", "unload_ext"):
    InteractiveShell.instance().run_line_magic(magic, "jaxops")
    print("jaxops" in jax.jit(jax.numpy.fft.fft).lower(jax.numpy.ones(8, "complex64")).as_text())
"""
    library("IPython")
    assert run_python("-c", program, IPYTHONDIR=str(tmp_path)).stdout.split() == ["True", "False"]


def test_a_fault_of_the_compiler_leaves_the_program_plain(monkeypatch):
    monkeypatch.setattr(lowering, "compile_program", lambda *arguments: 1 / 0)
    with pytest.warns(RuntimeWarning, match="could not compile.*ZeroDivisionError"):
        assert_close(jax.jit(lambda x: smooth(x, K))(X), EXPECTED)


def test_the_debugging_switches():
    x = random_values((3, 16), "c8")
    with environment(JAXOPS_DISABLE="all"):
        assert not is_accelerated(jax.jit(lambda x: fft.fft(x)), x)
    with environment(JAXOPS_DISABLE="nothing"), pytest.raises(ValueError, match="no pass"):
        jax.jit(lambda x: fft.fft(x))(x)
