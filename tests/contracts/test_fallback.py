"""Tests the fallback to plain XLA where there is no native kernel."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import support

import jaxops
from jaxops._core import native, operation

X = np.arange(-6, 6, dtype=np.float32).reshape(3, 4)


def lowered_for(platform, function, **options):
    traced = jax.jit(lambda x: function(x, **options)).trace(X)
    return traced.lower(lowering_platforms=(platform,)).as_text()


@pytest.fixture
def no_cuda_module(monkeypatch):
    monkeypatch.setitem(native.BACKENDS, "cuda", native.Backend(None, "it fell off"))
    operation._warn_once_about.cache_clear()
    yield
    operation._warn_once_about.cache_clear()


def test_missing_cuda_module_warns_once(no_cuda_module):
    with pytest.warns(RuntimeWarning, match="plain XLA .* CUDA module is not loaded: it fell off"):
        assert "custom_call" not in lowered_for("cuda", jaxops.transpose)
    with warnings.catch_warnings(action="error"):
        assert "custom_call" not in lowered_for("cuda", jaxops.fft.rfft)
    with pytest.raises(ValueError, match=r"'native' needs the CUDA module.*it fell off"):
        lowered_for("cuda", jaxops.transpose, implementation="native")


def test_other_platforms_get_plain_xla():
    with warnings.catch_warnings(action="error"):
        assert "custom_call" not in lowered_for("tpu", jaxops.matrix_diag)
    with pytest.raises(ValueError, match="'native' needs a CPU or CUDA device"):
        lowered_for("tpu", jaxops.matrix_diag, implementation="native")


@pytest.mark.parametrize("dtype", [jnp.int4, jnp.uint4, jnp.float4_e2m1fn])
def test_packed_dtypes(dtype):
    values = np.abs(X) % 5
    for function, expected in [
        (jaxops.transpose, values.T),
        (lambda x: jaxops.band_part(x, 1, 0), support.band_part(values, 1, 0)),
        (jaxops.tensor_diag, support.tensor_diag(values)),
        (jaxops.matrix_diag_part, values.diagonal()),
    ]:
        result = function(values.astype(dtype))
        assert result.dtype == dtype
        np.testing.assert_array_equal(np.asarray(result).astype(np.float32), expected)
