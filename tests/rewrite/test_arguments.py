"""What reaches an accelerated function, what comes back, and when it compiles."""

import dataclasses
import gc
import logging
import operator
import pickle
import types
import weakref
from functools import partial

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_close
from support.rewriting import assert_same_program, operations

import jaxops

X = np.arange(4.0)


@dataclasses.dataclass
class Unhashable:
    scale: float


class Mutable:
    scale = 1.0


def test_what_is_not_an_array_stays_as_it_was_given():
    given = (3, 2.5, "ortho", None, np.int64(2), jnp.sin, {4}, Mutable(), np.array(["a"]))

    @jaxops.accelerate
    def function(x, *others, options):
        assert all(a is b for a, b in zip(others, given, strict=True))
        assert list(options) == ["z", 1, "a"]
        return {"y": jnp.fft.fft(x, others[0], norm=others[2]), "n": 3, "a": [options["a"], "text"]}

    result = function(X, *given, options={"z": 0, 1: None, "a": X})
    assert list(result) == ["y", "n", "a"] and type(result) is dict
    assert type(result["n"]) is int and result["a"][1] == "text"
    assert_close(result["y"], np.fft.fft(X, 3, norm="ortho"))


def test_weak_types_and_keys():
    def function(x, key):
        noise = jax.random.normal(jax.random.split(key, (2, 2)).T[0, 1], (4,))
        return jnp.asarray(2.0), jnp.full((4, 2), 1.0).T, jnp.fft.ifft(x + noise) * 2

    assert_same_program(function, X, jax.random.key(0))


def test_equal_numbers_of_other_kinds_are_told_apart():
    fast = jaxops.accelerate(lambda x, value: (repr(value), x))
    for value in (1, 1.0, True, 0.0, -0.0, np.float32(1)):
        assert fast(X, value)[0] == repr(value)


@dataclasses.dataclass(frozen=True)
class Frozen:
    inner: object

    def __call__(self, x):
        return scaled(self.inner, x)


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class WithStatic:
    inner: object = dataclasses.field(metadata={"static": True})


def scaled(settings, x):
    return jnp.fft.fft(x) * settings.scale


# Each takes an object whose scale will change, and returns a function of x.
HOLDERS = {
    "an argument": lambda s: partial(jaxops.accelerate(scaled), s),
    "a partial": lambda s: jaxops.accelerate(partial(scaled, s)),
    "a bound method": lambda s: jaxops.accelerate(types.MethodType(scaled, s)),
    "a transformed partial": lambda s: jaxops.accelerate(
        jax.named_call(partial(scaled, s), name="f")
    ),
    "a frozen function": lambda s: jaxops.accelerate(Frozen(s)),
    "a partial argument": lambda s: partial(jaxops.accelerate(operator.call), partial(scaled, s)),
    "a frozen argument": lambda s: partial(jaxops.accelerate(operator.call), Frozen(s)),
    "a static field": lambda s: partial(
        jaxops.accelerate(lambda tree, x: scaled(tree.inner, x)), WithStatic(s)
    ),
}


@pytest.mark.parametrize("holder", HOLDERS.values(), ids=HOLDERS)
@pytest.mark.parametrize("make", [Mutable, lambda: Unhashable(1.0)], ids=["plain", "unhashable"])
@pytest.mark.whole
def test_an_object_that_changes_is_read_again(holder, make):
    fast = holder(settings := make())
    for settings.scale in (2.0, 3.0, jnp.asarray(4.0), jnp.asarray(5.0), np.full(4, 6.0)):
        assert_close(fast(X), np.fft.fft(X) * np.asarray(settings.scale))
    settings.scale[0] = 7
    assert_close(fast(X), np.fft.fft(X) * settings.scale)


def test_a_builtin_method_is_read_again():
    settings, fast = {}, jaxops.accelerate(lambda x, get: x * get("scale"))
    for settings["scale"] in (2.0, 3.0):
        assert_close(fast(X, settings.get), X * settings["scale"])


def test_a_list_or_an_array_inside_a_partial_is_read_again():
    for gains in ([1.0], np.ones(1), {0: 1.0}):
        fast = jaxops.accelerate(partial(lambda x, gains: x * gains[0], gains=gains))
        for gains[0] in (1.0, 2.0, 1.0):
            assert_close(fast(X), X * gains[0])


@pytest.fixture
def compiles(caplog):
    """Runs a function, and returns whether JAX compiled anything for it."""

    def run(function, *arguments):
        caplog.clear()
        with jax.log_compiles(), caplog.at_level(logging.WARNING):
            function(*arguments)
        return "Compiling" in caplog.text

    jax.clear_caches()
    return run


@pytest.mark.parametrize(
    "static", [float("nan"), (3, "a"), jax.nn.relu, Unhashable(1.0), Mutable(), Frozen([1])]
)
@pytest.mark.parametrize("wrap", [lambda f: f, jax.grad], ids=["plain", "grad"])
@pytest.mark.parametrize("activation", [abs, lambda y: jax.nn.relu(y.real)], ids=["abs", "relu"])
def test_the_same_call_does_not_compile_again(static, wrap, activation, compiles):
    def function(x, static):
        return activation(jnp.fft.rfft(x, n=6, norm="ortho")).sum()

    def call(x):
        wrap(jaxops.accelerate(function))(x, static)

    assert [compiles(call, x) for x in (X, X + 1, X[:3])] == [True, False, True]


@pytest.mark.parametrize("wrap", [lambda f: f, partial, jax.jit, jax.vmap])
def test_a_jit_that_is_built_again_does_not_compile_again(wrap, compiles):
    function = wrap(lambda x: jnp.sin(x) * 2)

    def call():
        jax.jit(jaxops.accelerate(function))(X)
        gc.collect()

    assert [compiles(call) for _ in range(3)] == [True, False, False]


def test_an_object_with_a_new_array_compiles_nothing_new_and_still_fuses(compiles):
    def function(x, settings):
        return jax.nn.relu(jnp.fft.irfft(jnp.fft.rfft(x) * 1j * settings.scale))

    fast, settings, x = jaxops.accelerate(function), Mutable(), jnp.ones((20, 64))
    scales, compiled = [jnp.full(33, float(i)) for i in range(3)], []
    for settings.scale in scales:
        compiled.append(compiles(fast, x, settings))
    assert compiled == [True, False, False]
    assert operations(lambda x: fast(x, settings), x)["jaxops_fused"] == 1


def test_pickling():
    def function(x):
        return jnp.fft.fft(x) * 2

    restored = pickle.loads(cloudpickle.dumps(jax.jit(jaxops.accelerate(function))))
    assert_close(restored(X), np.fft.fft(X) * 2)
    assert operations(restored, X)["fft"] == 0
    # Having been accelerated changes nothing about how the function itself is pickled.
    assert b"jaxops._" not in cloudpickle.dumps(function)
    jaxops.accelerate(plain := partial(np.add, 1))
    assert pickle.loads(pickle.dumps(plain))(2) == 3


@pytest.mark.parametrize("wrap", [lambda f: f, partial, jax.jit])
def test_a_function_is_not_kept_alive(wrap):
    function = wrap(lambda x: jax.nn.relu(jnp.fft.fft(x).real))
    jaxops.accelerate(function)(X)
    reference = weakref.ref(function)
    del function
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("static", [None, Mutable()])
def test_arrays_are_freed_without_a_collection(static):
    fast = jaxops.accelerate(lambda state, static: {"y": jnp.fft.fft(state["x"])})
    fast({"x": jnp.ones(4)}, static)
    gc.disable()
    try:
        state = {"x": jnp.ones(4)}
        references = weakref.ref(state["x"]), weakref.ref(fast(state, static)["y"])
        del state
        assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()


def test_as_a_decorator_and_under_jits_options():
    class Model:
        @jaxops.accelerate(large_convolutions=True)
        def spectrum(self, x, n):
            """Its docstring."""
            return jnp.fft.rfft(x, n)

    assert (Model.spectrum.__name__, Model.spectrum.__doc__) == ("spectrum", "Its docstring.")
    assert_close(jax.jit(Model().spectrum, static_argnames="n")(X, 6), np.fft.rfft(X, 6))


def test_tracers_in_a_closure():
    def function(x):
        return abs(jaxops.accelerate(lambda: jnp.fft.fft(x * x))()).sum()

    expected = jax.grad(lambda x: abs(jaxops.fft.fft(x * x)).sum())(X)
    assert_close(jax.jit(jax.grad(function))(X), np.asarray(expected), slack=9)


def test_nothing_is_fetched_from_the_device():
    scale, x = jnp.asarray(2.0), jnp.asarray(X)
    with jax.transfer_guard("disallow"):
        jaxops.explain(lambda x: jnp.fft.fft(x) * scale)(x)


@pytest.mark.parametrize("function", [jaxops.accelerate, jaxops.explain])
def test_bad_arguments(function):
    with pytest.raises(TypeError, match="f must be callable, got 3"):
        function(3)
    with pytest.raises(TypeError, match="large_convolutions must be a bool, got 'yes'"):
        function(jnp.sin, large_convolutions="yes")
