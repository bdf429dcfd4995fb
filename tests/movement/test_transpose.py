import numpy as np
import pytest
from support import (
    DTYPES,
    IMPLEMENTATIONS,
    ONE_DTYPE_PER_SIZE,
    assert_same_bits,
    conjugated,
    random_bits,
)

import jaxops
from jaxops._core import native

QUBITS = tuple(np.random.default_rng(0).permutation(20).tolist())
CASES = [
    ((), ()),
    ((100003,), (0,)),
    ((1, 7, 1), (2, 1, 0)),
    ((512, 1024), (1, 0)),
    ((701, 1003), (1, 0)),
    ((3, 130, 67), (0, 2, 1)),
    ((37, 41, 1024), (1, 0, 2)),
    ((2, 3, 100001), (1, 0, 2)),
    *(((131, 97, run), (1, 0, 2)) for run in (2, 3, 6, 11, 24, 33)),
    *(((3, 10007, channels), (0, 2, 1)) for channels in (2, 3, 4, 5, 6, 7, 8, 13)),
    *(((3, channels, 10240), (0, 2, 1)) for channels in (2, 3, 4, 5, 6, 7, 8, 13)),
    ((9001, 5, 7), (0, 2, 1)),
    ((40000, 2, 2), (0, 2, 1)),
    ((301, 32, 32), (0, 2, 1)),
    ((7, 6, 9, 8, 11, 10), (5, 4, 3, 2, 1, 0)),
    ((3, 2, 10007), (0, 2, 1)),
    ((70, 3, 13649), (0, 2, 1)),
    ((41, 113, 36, 3), (0, 3, 2, 1)),
    ((67, 2048), (1, 0)),
    *(((5, rows, columns), (0, 2, 1)) for rows in (2, 3, 9) for columns in (7, 11)),
    ((2,) * 20, QUBITS),
    ((3,) * 11, (9, 0, 10, 2, 7, 4, 1, 8, 3, 6, 5)),
]


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_is_bit_exact(dtype, implementation):
    x = random_bits((5, 33, 18), dtype)
    assert_same_bits(jaxops.transpose(x, implementation=implementation), x.T)


@pytest.mark.parametrize("dtype", ONE_DTYPE_PER_SIZE, ids=str)
@pytest.mark.parametrize(("shape", "axes"), CASES, ids=str)
def test_every_kind_of_permutation(shape, axes, dtype, kernels):
    x = random_bits(shape, dtype)
    assert_same_bits(jaxops.transpose(x, axes), x.transpose(axes))
    expected = conjugated(x) if dtype.kind == "c" else x
    assert_same_bits(jaxops.transpose(x, axes, conjugate=True), expected.transpose(axes))


@pytest.mark.parametrize(
    ("shape", "axes", "dtype"),
    [
        ((2001, 2203), (1, 0), "f4"),
        ((4399, 4096), (1, 0), "u1"),
        ((13, 3, 229, 241), (2, 0, 3, 1), "c8"),
        ((3, 1999, 1001, 3), (0, 3, 1, 2), "u1"),
        ((2333, 2477, 3), (1, 0, 2), "u1"),
        ((59, 61, 307), (1, 0, 2), "c16"),
    ],
    ids=str,
)
def test_arrays_beyond_the_cache_whose_runs_split_cache_lines(shape, axes, dtype, every_kernel_set):
    x = random_bits(shape, dtype)
    expected = (conjugated(x) if x.dtype.kind == "c" else x).transpose(axes).copy()
    for _ in every_kernel_set():
        assert_same_bits(jaxops.transpose(x, axes, conjugate=True), expected)


@pytest.mark.parametrize(
    ("shape", "axes", "element_size", "start"),
    [
        ((4, 1, 6), (1, 0, 2), 4, "copy of 16-byte"),
        ((64, 64, 64), (1, 0, 2), 2, "runs of 16-byte"),
        ((64, 64, 2), (1, 0, 2), 2, "swap of 4-byte"),
        (
            (8, 8, 8, 8),
            (2, 3, 0, 1),
            4,
            "swap of 4-byte elements; tile/size of each output axis: 64/64 64/64",
        ),
        ((8, 224, 224, 3), (0, 3, 1, 2), 1, "shuffle of 1-byte"),
    ],
)
def test_planner_merges_axes_and_picks_the_kernel(shape, axes, element_size, start):
    assert native.cpu_module().describe_transpose(shape, axes, element_size).startswith(start)


def test_negative_axes_and_matrix_transpose():
    x = random_bits((2, 3, 4), np.complex64)
    assert_same_bits(jaxops.transpose(x, (-1, 0, -2)), x.transpose(2, 0, 1))
    assert_same_bits(jaxops.matrix_transpose(x), x.swapaxes(1, 2))
    assert_same_bits(jaxops.matrix_transpose(x, conjugate=True), conjugated(x).swapaxes(1, 2))


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
def test_identity_permutation_still_conjugates(implementation):
    result = jaxops.transpose([[1 + 2j]], (0, 1), conjugate=True, implementation=implementation)
    assert result.tolist() == [[1 - 2j]]


def test_empty():
    assert jaxops.transpose(np.ones((0, 3, 2))).shape == (2, 3, 0)


def test_rank_beyond_numpy_1():
    x = np.arange(6).reshape(2, *[1] * 50, 3)
    assert_same_bits(jaxops.transpose(x), x.T)
