"""Tests every operation under checkpoint, scan, donation and the compilation cache."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_close, random_values, run_python
from support.operations import every_case

import jaxops


@every_case
def test_gradient_through_scan_and_checkpoint(case):
    def energy(x):
        return jnp.sum(abs(case.function(x)) ** 2)

    def scanned(xs):
        return jax.lax.scan(lambda total, x: (total + jax.checkpoint(energy)(x), None), 0.0, xs)[0]

    xs = random_values((3, *case.shape), case.dtype)
    value, gradient = jax.jit(jax.value_and_grad(scanned))(xs)
    assert_close(value, sum(np.sum(abs(case.reference(x)) ** 2) for x in xs), slack=50)
    assert_close(gradient, np.asarray(jax.jit(jax.vmap(jax.grad(energy)))(xs)), slack=50)


@every_case
def test_donation(case):
    """The result must end up in a donated buffer, which is the operand's if their types match."""
    values = random_values((64, *case.shape), case.dtype)
    function, x = jax.vmap(case.function), jnp.array(values)
    result = jax.eval_shape(function, x)
    if (result.shape, result.dtype) == (x.shape, x.dtype):
        donated, arguments = x, (x,)
    else:
        donated = jnp.zeros_like(result)
        arguments = x, donated
    address = donated.unsafe_buffer_pointer()
    y = jax.jit(lambda x, *_: function(x), donate_argnums=len(arguments) - 1, keep_unused=True)(
        *arguments
    )
    assert donated.is_deleted()
    assert y.unsafe_buffer_pointer() == address
    assert_close(y, np.stack([case.reference(item) for item in values]), slack=9)


@pytest.mark.parametrize(
    "move", [jaxops.transpose, jaxops.matrix_diag_part, lambda x: jaxops.band_part(x, 0, 0)]
)
def test_moving_data_keeps_weak_types(move):
    assert (move(jnp.full((2, 2), 1.0)) * jnp.ones(2, "bfloat16")).dtype == "bfloat16"
    assert not move(jnp.ones((2, 2), "float32")).weak_type


@every_case
def test_strict_promotion(case):
    x = random_values(case.shape, case.dtype)
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        assert_close(case.function(x, implementation="xla"), case.reference(x), slack=50)
        jax.jit(jaxops.accelerate(lambda x: jax.vjp(case.function, x))).lower(x)


CACHED_PROGRAM = """
import jax, jax.numpy as jnp, jaxops

events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event))

@jax.jit
def program(x):
    y = jaxops.band_part(jaxops.transpose(jaxops.matrix_diag(x, padding_value=1)), 1, 0)
    return jaxops.fftconvolve(jaxops.fft.dct(jaxops.fft.rfft(y).real), y[:2, :2]).sum()

x = jax.device_put(jnp.arange(6.0))
events.clear()
print(float(program(x)), events.count("/jax/compilation_cache/cache_hits"))
"""


@pytest.mark.thorough
def test_persistent_cache_hits_in_a_new_process(tmp_path):
    settings = {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    first, second = (run_python("-c", CACHED_PROGRAM, **settings).stdout.split() for _ in range(2))
    assert (first[1], second[1]) == ("0", "1")
    assert first[0] == second[0]
