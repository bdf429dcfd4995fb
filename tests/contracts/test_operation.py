"""Tests features of `Operation` that no operation uses yet, and what `Operation` needs from JAX."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.interpreters import ad
from support import on_cpu_devices, run_python

from jaxops._core import native
from jaxops._core.operation import Operation, leading_axes_kept


def _shape(x):
    return [leading_axes_kept(x, x.ndim - 1, x.shape[-1:]), leading_axes_kept(x, x.ndim - 1, ())]


def _transpose(cotangents, x, **params):
    doubled, total = map(ad.instantiate_zeros, cotangents)
    return 2 * doubled + total[..., None]


# This operation has no kernel, so its custom call is lowered but never run.
double_and_sum = Operation(
    "double_and_sum",
    shape=_shape,
    xla=lambda x: [2 * x, x.sum(-1)],
    several_results=True,
    aliases={0: 0},
)
double_and_sum.define_linear(_transpose)
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def test_several_results_under_vmap_and_grad():
    def function(x):
        return double_and_sum(x, implementation="xla")

    doubled, total = jax.vmap(function, 1)(X)
    np.testing.assert_array_equal(doubled, 2 * X.T)
    np.testing.assert_array_equal(total, X.sum(0))
    np.testing.assert_array_equal(jax.grad(lambda x: function(x)[1].sum())(X), np.ones_like(X))
    np.testing.assert_array_equal(jax.jvp(function, (X,), (X,))[1][0], 2 * X)


@pytest.mark.parametrize("devices", [1, pytest.param(2, marks=on_cpu_devices)])
def test_one_call_has_both_results_and_the_alias(devices, monkeypatch):
    monkeypatch.setattr(native, "local_gpu", lambda: None)  # There is no kernel to plan.
    mesh = jax.sharding.Mesh(jax.devices()[:devices], "x")
    x = jax.device_put(jnp.array(X), jax.NamedSharding(mesh, jax.P("x")))
    text = jax.jit(lambda x: double_and_sum(x, implementation="native")).lower(x).as_text()
    (call,) = re.findall(r"custom_call @jaxops_double_and_sum.*", text)
    assert "output_tuple_indices = [0], operand_index = 0" in call
    assert re.search(r"-> \(tensor<2x3xf32>, tensor<2(x1)?xf32>\)", call)
    assert ("op_sharding_rule<([i, j])->([i, k], [i, l])" in call) == (devices == 2)


WITHOUT_RETIRED_NAMES = """
import jax, numpy as np
from jax.interpreters import batching

jax.config.update("jax_num_cpu_devices", 2)
vars(batching).pop("primitive_batchers", None)
if hasattr(type(jax.config), "jax_use_shardy_partitioner"):
    del type(jax.config).jax_use_shardy_partitioner
assert not hasattr(jax.config, "jax_use_shardy_partitioner")

import jaxops

mesh = jax.sharding.Mesh(jax.devices("cpu"), "x")
x = jax.device_put(np.ones((2, 4), np.float32), jax.NamedSharding(mesh, jax.P("x")))
spectra = jax.jit(jax.vmap(jaxops.fft.rfft))
assert spectra(x).real.tolist() == [[4, 0, 0]] * 2
assert "all-gather" not in spectra.lower(x).compile().as_text()
"""


def test_without_the_names_that_jax_is_retiring():
    run_python("-c", WITHOUT_RETIRED_NAMES)
