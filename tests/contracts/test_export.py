"""Tests functions that jax.export has serialised, in this release and in earlier ones."""

import re

import jax
import numpy as np
import pytest
from support import assert_close, random_values
from support.operations import every_case
from support.stored_exports import FOLDER, PROGRAMS

import jaxops
from jaxops._core import native


def round_trip(function, shape, dtype):
    export = jax.export.export(jax.jit(function), disabled_checks=jaxops.export_safety_checks())
    exported = export(jax.ShapeDtypeStruct(shape, dtype))
    assert "@jaxops_" in exported.mlir_module()
    return jax.export.deserialize(exported.serialize(vjp_order=1)).call


@every_case
def test_round_trip_with_gradient(case):
    x = random_values(case.shape, case.dtype)
    y, pull_back = jax.vjp(round_trip(case.function, case.shape, case.dtype), x)
    assert_close(y, case.reference(x), slack=9)
    assert_close(pull_back(y)[0], np.asarray(jax.vjp(case.function, x)[1](y)[0]))


@every_case
def test_symbolic_batch(case):
    shape = (*jax.export.symbolic_shape("batch"), *case.shape)
    function = round_trip(jax.vmap(case.function), shape, case.dtype)
    for size in (1, 3):
        x = random_values((size, *case.shape), case.dtype)
        assert_close(function(x), np.stack([case.reference(item) for item in x]), slack=9)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: jaxops.band_part(x, 1, 0),
        jaxops.transpose,
        jaxops.nhwc_to_nchw,
        jaxops.matrix_diag,
        jaxops.matrix_diag_part,
        lambda x: jaxops.matrix_set_diag(x, x[..., 0]),
        jaxops.fft.rfft2,
        jaxops.fft.dct,
        lambda x: jaxops.fftconvolve(x, x[:1, :2], "same", axes=(1, 2)),
    ],
)
def test_symbolic_leading_axis(function):
    x = random_values((5, 3, 4), np.float64)
    restored = round_trip(function, jax.export.symbolic_shape("batch, 3, 4"), x.dtype)
    assert_close(restored(x), np.asarray(function(x)))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: jaxops.band_part(x, -1, x.shape[0] - 1),
        lambda x: jaxops.band_part(x, x.shape[0] - 2, x.shape[1] // 2),
        lambda x: jaxops.tril(x, -1) + jaxops.triu(x, x.shape[1] - x.shape[0]),
        lambda x: jaxops.matrix_diag(x[0], 1),
        lambda x: jaxops.matrix_diag(x[0], num_rows=x.shape[1] + x.shape[0]),
        lambda x: jaxops.transpose(jaxops.matrix_diag(jax.numpy.stack([x[0]] * 3), (-1, 1))),
        jaxops.matrix_diag_part,
        lambda x: jaxops.matrix_set_diag(x, 2 * jaxops.matrix_diag_part(x)),
        lambda x: jaxops.tensor_diag_part(jaxops.tensor_diag(x)),
    ],
)
def test_symbolic_matrices(function):
    restored = round_trip(function, jax.export.symbolic_shape("m, n"), np.float32)
    for shape in ((3, 5), (4, 1)):
        x = random_values(shape, np.float32)
        np.testing.assert_array_equal(restored(x), function(x))


def test_every_target_has_a_stored_function():
    """Fused kernels and capturable targets suit only one GPU, so an export may hold neither."""
    exportable = {check.is_custom_call() for check in jaxops.export_safety_checks()}
    assert {f"jaxops_{name}" for name in PROGRAMS} == exportable
    targets = {name.removesuffix(native.CAPTURABLE) for name in native.cpu_module().handlers()}
    assert targets - {native.FUSED} == exportable


@pytest.mark.whole
@pytest.mark.parametrize("name", PROGRAMS)
def test_stored_function_still_runs(name):
    program = PROGRAMS[name]
    exported = jax.export.deserialize(bytearray((FOLDER / f"{name}.bin").read_bytes()))
    assert set(re.findall(r"custom_call @(jaxops_\w+)", exported.mlir_module())) == {
        f"jaxops_{name}"
    }
    if jax.export.default_export_platform() not in exported.platforms:
        pytest.skip(f"it runs on {exported.platforms}")
    (aval,) = exported.in_avals
    x = random_values(aval.shape, aval.dtype)
    assert_close(exported.call(program.place(x)), program.case.reference(x), slack=9)
