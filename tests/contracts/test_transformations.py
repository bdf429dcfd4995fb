"""Tests every operation under jit, vmap and differentiation, against NumPy."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import IMPLEMENTATIONS, assert_close, custom_calls, random_values
from support.operations import every_case

pytestmark = every_case
both_implementations = pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
close = functools.partial(assert_close, slack=50)


def on_real_vectors(function, case, xp):
    """Wraps `function` as a map of real vectors, whose derivatives need no complex convention."""
    size = int(np.prod(case.shape))
    is_complex = np.dtype(case.dtype).kind == "c"

    def real_function(v):
        y = function((v[:size] + 1j * v[size:] if is_complex else v).reshape(case.shape)).ravel()
        return xp.concatenate([y.real, y.imag]) if y.dtype.kind == "c" else y

    return real_function, size * (2 if is_complex else 1)


@both_implementations
def test_eager_and_jit(case, implementation):
    function = functools.partial(case.function, implementation=implementation)
    original = random_values(case.shape, case.dtype)
    x = jnp.array(original)
    close(function(x), case.reference(original))
    close(jax.jit(function)(x), case.reference(original))
    with jax.disable_jit():
        close(function(x), case.reference(original))
    np.testing.assert_array_equal(x, original)
    assert len(custom_calls(function, x)) == case.calls * (implementation == "native")


@both_implementations
def test_vmap_over_any_axis_adds_no_calls(case, implementation):
    function = functools.partial(case.function, implementation=implementation)
    x = random_values((3, *case.shape), case.dtype)
    expected = np.stack([case.reference(item) for item in x])
    for axis in range(x.ndim):
        mapped, moved = jax.jit(jax.vmap(function, axis)), np.moveaxis(x, 0, axis)
        close(mapped(moved), expected, f"axis {axis}")
        assert len(custom_calls(mapped, moved)) == case.calls * (implementation == "native")


def test_nested_vmap_adds_no_calls(case):
    x = random_values((2, 3, *case.shape), case.dtype)
    expected = np.array([[case.reference(item) for item in row] for row in x])
    mapped, moved = jax.vmap(jax.vmap(case.function, -1), 1), np.moveaxis(x, (0, 1), (1, -1))
    close(mapped(moved), expected)
    assert len(custom_calls(mapped, moved)) == case.calls


@both_implementations
def test_derivatives_to_second_order(case, implementation):
    function, size = on_real_vectors(
        functools.partial(case.function, implementation=implementation), case, jnp
    )
    reference, _ = on_real_vectors(case.reference, case, np)
    jacobian = np.stack([reference(e) - reference(0 * e) for e in np.eye(size)], axis=1)
    x, v = random_values((2, size), np.finfo(case.dtype).dtype)
    y = reference(x.astype(np.float64))
    gradient = jax.grad(lambda x: (function(x) ** 3).sum())

    @jax.jit
    def derivatives(x, v):
        return (
            jax.jvp(function, (x,), (v,))[1],
            gradient(x),
            jax.jvp(gradient, (x,), (v,))[1],
            jax.grad(lambda x: gradient(x) @ v)(x),
        )

    curvature = jacobian.T @ (6 * y * (jacobian @ v))
    expected = jacobian @ v, jacobian.T @ (3 * y**2), curvature, curvature
    for actual, wanted in zip(derivatives(x, v), expected, strict=True):
        close(actual, wanted)


# This maps each target to the target of its transpose, where the two differ.
TRANSPOSED = {
    "jaxops_stft": "jaxops_istft",
    "jaxops_istft": "jaxops_stft",
    "jaxops_tensor_diag": "jaxops_tensor_diag_part",
    "jaxops_tensor_diag_part": "jaxops_tensor_diag",
    "jaxops_matrix_diag": "jaxops_matrix_diag_part",
    "jaxops_matrix_diag_part": "jaxops_matrix_diag",
}
# These cases list the calls of their backward pass, because another operand is a constant or also
# depends on the input.
BACKWARD_CALLS = {
    "matmul_banded in the matrix": [],  # XLA multiplies the two vectors along each diagonal.
    "solve_banded": ["jaxops_banded_lu_apply", "jaxops_banded_triangular"],
    "solveh_banded": ["jaxops_banded_triangular"] * 2,
    "matrix_set_diag of both": ["jaxops_matrix_diag_part", "jaxops_matrix_set_diag"],
    "matrix_set_diag of the diagonal": ["jaxops_matrix_diag_part"],
    "image convolution": ["jaxops_convolve", "jaxops_fft", "jaxops_fft"],
}


def test_backward_pass_is_native(case, request):
    x = random_values(case.shape, case.dtype)
    y, pull_back = jax.vjp(case.function, x)
    forward = custom_calls(case.function, x)
    assert forward
    expected = BACKWARD_CALLS.get(
        request.node.callspec.id, [TRANSPOSED.get(call, call) for call in forward]
    )
    for function, cotangent in ((pull_back, y), (jax.vmap(pull_back), jnp.stack([y, y]))):
        assert sorted(custom_calls(function, cotangent)) == expected
        text = jax.jit(function).lower(cotangent).as_text()
        assert not re.findall(r"stablehlo\.(fft|transpose|select|gather|scatter)\b", text)
