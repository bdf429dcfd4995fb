"""What reaches an accelerated function, what comes back, and when it compiles."""

import dataclasses
import gc
import logging
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_close
from support.rewriting import assert_same_program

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


@pytest.mark.parametrize("settings", [Mutable(), Unhashable(1.0)])
def test_an_argument_that_changes_is_read_again(settings):
    fast = jaxops.accelerate(lambda x, settings: jnp.fft.fft(x) * settings.scale)
    for settings.scale in (2.0, 3.0):
        assert_close(fast(X, settings), np.fft.fft(X) * settings.scale)


@pytest.mark.parametrize("static", [float("nan"), (3, "a"), jax.nn.relu, Unhashable(1.0)])
@pytest.mark.parametrize("wrap", [lambda f: f, jax.grad], ids=["plain", "grad"])
def test_the_same_call_does_not_compile_again(static, wrap, caplog):
    def function(x, static):
        return abs(jnp.fft.rfft(x, n=6, norm="ortho")).sum()

    def compiles(x):
        caplog.clear()
        with jax.log_compiles(), caplog.at_level(logging.WARNING):
            wrap(jaxops.accelerate(function))(x, static)
        return "Compiling" in caplog.text

    jax.clear_caches()
    assert [compiles(x) for x in (X, X + 1, X[:3])] == [True, False, True]


def test_a_function_is_not_kept_alive():
    def function(x):
        return jnp.fft.fft(x)

    jaxops.accelerate(function)(X)
    reference = weakref.ref(function)
    del function
    gc.collect()
    assert reference() is None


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
