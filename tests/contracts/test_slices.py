"""Tests every operation on slices of larger arrays, with updates in place, and in loops of both.

On a GPU, XLA fuses the slices and updates into the custom call, which then gets buffers that
overlap and that start at any element. XLA does so only for slices of a multiple of 256 bytes, which
explains the batch sizes here.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import assert_close, assert_same_bits, random_values
from support.operations import every_case

import jaxops

# The GPU forms are large enough for many waves of blocks. The first fits in a CUDA graph, the
# second is too large for one, and the third is exported and so has no planned workspace.
FORMS = [
    pytest.param(0, False, id="small"),
    pytest.param(12 << 20, False, id="capturable", marks=pytest.mark.cuda),
    pytest.param(48 << 20, False, id="large", marks=pytest.mark.cuda),
    pytest.param(16 << 20, True, id="exported", marks=pytest.mark.cuda),
]


def exported(function, *arguments):
    export = jax.export.export(jax.jit(function), disabled_checks=jaxops.export_safety_checks())
    return export(*arguments).call


@every_case
@pytest.mark.parametrize(("size", "is_exported"), FORMS)
def test_slices_updates_and_loops(case, size, is_exported):
    item = jax.ShapeDtypeStruct(case.shape, case.dtype)
    result = jax.eval_shape(case.function, item)
    batch = 256 * (size // (256 * sum(x.size * x.dtype.itemsize for x in (item, result))) + 1)
    n, m = batch * item.size, batch * math.prod(result.shape)
    stride = max(n, m) + 1

    def function(x):
        return jax.vmap(case.function)(x.reshape(batch, *case.shape)).ravel()

    if is_exported:
        function = exported(function, jax.ShapeDtypeStruct((n,), case.dtype))

    def step(source, target, read_at, write_at, function=function):
        values = function(lax.dynamic_slice_in_dim(source, read_at, n))
        return lax.dynamic_update_slice_in_dim(target, values, write_at, 0)

    def programs(source, targets, buffers, step=step, loop=lax.fori_loop):
        results = [
            step(source, targets[0], 1, 3),
            loop(0, 2, lambda i, y: step(source, y, i * stride, i * stride + 1), targets[1]),
        ]
        if buffers:
            results += [
                step(buffers[0], buffers[0], 0, n // 2),
                loop(0, 2, lambda i, x: step(x, x, i * stride, i * stride), buffers[1]),
            ]
        return results

    def arguments():
        targets = [jnp.zeros(2 * stride, result.dtype) for _ in range(2)]
        return source, targets, [source.copy() for _ in range(2 * (result.dtype == item.dtype))]

    # The reference runs the same steps one by one, so that each call has whole buffers of its own.
    whole = jax.jit(function)
    source = jnp.resize(random_values(100_003, case.dtype), 2 * stride)
    expected = programs(
        *arguments(),
        step=lambda *where: step(*where, function=whole),
        loop=lambda begin, end, body, x: body(1, body(0, x)),
    )
    lowered = jax.jit(programs, donate_argnums=(1, 2)).lower(*arguments())
    fused = lowered.compile({"xla_gpu_graph_min_graph_size": 1})(*arguments())
    for index, (actual, wanted) in enumerate(zip(fused, expected, strict=True)):
        assert_close(actual, wanted, f"in program {index}")


@pytest.mark.parametrize("side", [1024, pytest.param(4096, marks=pytest.mark.cuda)])
def test_transpose_in_place(side):
    x = random_values((3, side, side), np.float32)
    result = jax.jit(lambda x: x.at[1].set(jaxops.transpose(x[1])))(x)
    assert_same_bits(result, np.stack([x[0], x[1].T, x[2]]))


@pytest.mark.parametrize("n", [1024, 1088])
def test_transform_of_a_slice(n):
    result = jax.jit(lambda x: jaxops.fft.rfft(x[1 : n + 1]))(np.ones(2000, np.float32))
    assert_close(result, n * np.eye(n // 2 + 1, dtype=complex)[0])


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "c8"])
def test_update_at_an_odd_element(dtype):
    y, m = np.zeros(5000, dtype), np.arange(4096).astype(dtype).reshape(64, 64)
    result = jax.jit(lambda y, m: y.at[1:4097].set(jaxops.transpose(m).ravel()))(y, m)
    y[1:4097] = m.T.ravel()
    assert_same_bits(result, y)


@pytest.mark.cuda
def test_cudnn_on_slices():
    def update(x):
        images = x[1:-2].reshape(64, 64, 64, 16)
        return x.at[2:-1].set(jaxops.nhwc_to_nchw(images, implementation="cudnn").ravel())

    x = random_values(64**3 * 16 + 3, np.float16)
    result = jax.jit(update)(x)
    x[2:-1] = np.moveaxis(x[1:-2].reshape(64, 64, 64, 16), -1, 1).ravel()
    assert_same_bits(result, x)
