import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import IMPLEMENTATIONS, assert_same_bits, custom_calls, random_bits, random_values

import jaxops

SHAPES = [(2, 9, 3), (2, 5, 7, 3), (1, 1, 1, 1), (2, 3, 4, 5, 16), (2, 1, 3, 2, 2, 5), (0, 4, 4, 3)]


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_both_directions(shape, implementation):
    x = random_bits(shape, np.float16)
    first = jaxops.nhwc_to_nchw(x, implementation=implementation)
    assert_same_bits(first, np.moveaxis(x, -1, 1))
    assert_same_bits(jaxops.nchw_to_nhwc(first, implementation=implementation), x)


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16, jnp.float32, jnp.float64])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_cudnn(shape, dtype):
    x = random_values(shape, dtype)
    first = jaxops.nhwc_to_nchw(x, implementation="cudnn")
    assert_same_bits(first, np.moveaxis(x, -1, 1))
    assert_same_bits(jaxops.nchw_to_nhwc(first, implementation="cudnn"), x)


@pytest.mark.cuda
@pytest.mark.parametrize("axis", range(5))
def test_cudnn_under_vmap_and_grad(axis):
    switch = jax.vmap(lambda x: jaxops.nhwc_to_nchw(x, implementation="cudnn"), axis)
    x = random_values((2, 3, 4, 5, 6), np.float32)
    assert_same_bits(switch(x), np.moveaxis(np.moveaxis(x, axis, 0), -1, 2))
    gradient = jax.grad(lambda x: (switch(x) ** 2).sum())
    assert_same_bits(gradient(x), 2 * x)
    assert custom_calls(gradient, x) == ["jaxops_cudnn_order_switch"] * 2


def test_cudnn_is_refused_on_the_cpu():
    switch = jax.jit(lambda x: jaxops.nhwc_to_nchw(x, implementation="cudnn"))
    with pytest.raises(ValueError, match="'cudnn' needs a CUDA device, got platform cpu"):
        switch.trace(np.ones((2, 3, 4), np.float32)).lower(lowering_platforms=("cpu",))
