import jax
import jax.numpy as jnp
import numpy as np
import pytest
import support
from support import (
    ALIGNMENTS,
    DTYPES,
    IMPLEMENTATIONS,
    ONE_DTYPE_PER_SIZE,
    assert_same_bits,
    random_bits,
)

import jaxops


def check_matrix_operations(x, k, align, implementation=None):
    options = {"align": align, "implementation": implementation}
    expected = support.matrix_diag_part(x, k, 1, align)
    assert_same_bits(jaxops.matrix_diag_part(x, k, 1, **options), expected, k)
    packed = random_bits(expected.shape, x.dtype, seed=1)
    expected = support.matrix_set_diag(x, packed, k, align)
    assert_same_bits(jaxops.matrix_set_diag(x, packed, k, **options), expected, k)
    expected = support.matrix_diag(packed, k, *x.shape[-2:], 1, align)
    assert_same_bits(jaxops.matrix_diag(packed, k, *x.shape[-2:], 1, **options), expected, k)


def check_tensor_operations(shape, dtype, implementation=None):
    x, full = random_bits(shape, dtype), random_bits(shape * 2, dtype)
    assert_same_bits(jaxops.tensor_diag(x, implementation=implementation), support.tensor_diag(x))
    part = jaxops.tensor_diag_part(full, implementation=implementation)
    assert_same_bits(part, support.tensor_diag_part(full))


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_is_bit_exact(dtype, implementation):
    check_tensor_operations((3, 7), dtype, implementation)
    check_matrix_operations(random_bits((3, 9, 14), dtype), (-2, 3), "RIGHT_LEFT", implementation)


@pytest.mark.parametrize("dtype", ONE_DTYPE_PER_SIZE, ids=str)
@pytest.mark.parametrize("shape", [(1,), (601,), (5, 1, 3, 2), (0,), (2, 0)], ids=str)
def test_tensor_shapes(shape, dtype, kernels):
    check_tensor_operations(shape, dtype)


@pytest.mark.parametrize("dtype", ONE_DTYPE_PER_SIZE, ids=str)
@pytest.mark.parametrize(
    ("shape", "k"),
    [
        ((1, 1), 0),
        ((9001, 3, 3), (-1, 1)),
        ((2, 300, 517), (-299, 516)),
        ((2, 517, 300), (-400, -390)),
        ((3, 40001), (5, 9)),
        ((40001, 3), -39999),
        ((0, 4, 4), 1),
        ((2, 0, 3), 0),
    ],
    ids=str,
)
def test_matrix_shapes(shape, k, dtype, kernels):
    check_matrix_operations(random_bits(shape, dtype), k, "RIGHT_LEFT")


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
@pytest.mark.parametrize("align", ALIGNMENTS)
@pytest.mark.parametrize("matrix", [(4, 6), (6, 4)], ids=str)
def test_alignments(matrix, align, implementation):
    for k in [(-3, 3), (1, 3), (-3, -1), (2, 2)]:
        check_matrix_operations(random_bits((2, *matrix), np.int32), k, align, implementation)


@pytest.mark.parametrize(
    ("shape", "arguments", "expected"),
    [
        ((3,), {"k": 2}, (5, 5)),
        ((3,), {"k": -1, "num_cols": 7}, (4, 7)),
        ((3,), {"k": 1, "num_rows": 3}, (3, 4)),
        ((2, 3, 4), {"k": (-1, 1)}, (2, 4, 4)),
        ((4, 3), {"k": (0, 3)}, (3, 3)),
        ((0,), {"k": 2}, (2, 2)),
    ],
)
def test_matrix_diag_infers_its_shape(shape, arguments, expected):
    assert jaxops.matrix_diag(np.ones(shape), **arguments).shape == expected


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
@pytest.mark.parametrize("align", ALIGNMENTS)
@pytest.mark.parametrize(
    ("k", "length", "matrix"),
    [((0, 3), 3, (3, 3)), ((-5, 6), 2, (2, 4)), ((-4, -1), 2, (3, 2)), ((2, 4), 1, (3, 3))],
    ids=str,
)
def test_diagonals_outside_the_matrix_are_ignored(k, length, matrix, align, implementation):
    packed = random_bits((2, k[1] - k[0] + 1, length), jnp.bfloat16)
    result = jaxops.matrix_diag(packed, k, *matrix, 1, align, implementation=implementation)
    assert_same_bits(result, support.matrix_diag(packed, k, *matrix, 1, align))


@pytest.mark.parametrize("padding", [0.0, -0.0, np.nan, -np.inf])
def test_padding_keeps_its_bits(padding):
    result = jaxops.matrix_diag(np.ones(2), padding_value=padding)
    assert_same_bits(result, np.array([[1, padding], [padding, 1]]))


def test_gradient_of_a_tall_matrix():
    gradient = jax.grad(lambda x: jaxops.matrix_diag_part(x).sum())(np.ones((5, 2)))
    assert_same_bits(gradient, np.eye(5, 2))


def test_padded_operations_have_no_transpose():
    transposed = jax.linear_transpose(lambda x: jaxops.matrix_diag(x, padding_value=2), np.ones(2))
    with pytest.raises(ValueError, match="only with padding_value=0"):
        transposed(np.ones((2, 2)))


def test_set_diag_maps_either_operand():
    x, diagonals = random_bits((3, 4), np.float32), random_bits((3, 5), np.float32)
    result = jax.vmap(jaxops.matrix_set_diag, (None, 1))(x, diagonals)
    assert_same_bits(result, np.stack([support.matrix_set_diag(x, d) for d in diagonals.T]))


def test_set_diag_promotes_the_diagonal():
    result = jaxops.matrix_set_diag(np.zeros((2, 2), np.float32), jnp.full(2, 3.0))
    assert_same_bits(result, 3 * np.eye(2, dtype=np.float32))
