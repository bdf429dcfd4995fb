"""Tests the partitioned solves that a GPU uses for long systems. They run on any device."""

import functools

import jax
import numpy as np
import pytest
from support import assert_close, bands, random_values

from jaxops._banded import partitions, planning
from jaxops._banded.band import Band
from jaxops._banded.solve import solve


@jax.numpy_rank_promotion("raise")
@jax.numpy_dtype_promotion("strict")
def partitioned(ab, b, band, definite, length):
    return jax.jit(
        functools.partial(
            partitions.solve_partitioned, band=band, definite=definite, length=length, solve=solve
        )
    )(ab, b)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("lower", "upper", "definite", "dtype"),
    [
        (1, 1, False, "f4"),
        (0, 1, False, "f8"),
        (3, 1, False, "c16"),
        (2, 0, False, "c8"),
        (1, 0, True, "f4"),
        (0, 2, True, "c16"),
        (3, 0, True, "c16"),
    ],
)
@pytest.mark.parametrize("size", [96, 101])
def test_values(size, lower, upper, definite, dtype, transposed):
    ab, b = (
        bands.dominant((2, 1), lower, upper, size, dtype),
        random_values((2, 3 - size % 2 * 2, size, 1), dtype),
    )
    a = bands.hermitian(ab, bool(lower)) if definite else bands.dense(ab, lower, upper)
    expected = np.linalg.solve(a.swapaxes(-1, -2) if transposed else a, b)
    assert_close(partitioned(ab, b, Band(lower, upper, transposed), definite, 32), expected)


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("length", [32, 256])
def test_reflections_are_stable(width, length):
    b = random_values((20_000, 1), "f8", seed=1)
    for name, ab in bands.hard_matrices(width, len(b), "f8").items():
        x = partitioned(ab, b, Band(width, width), False, length)
        assert bands.backward_error(ab, width, width, x, b) < 20, name


@pytest.mark.parametrize("position", [5, 31, 32, 99])
def test_an_indefinite_matrix_is_noticed_anywhere(position):
    ab = bands.dominant((), 2, 0, 100, "f8")
    ab[0, position] = -1
    assert np.isnan(partitioned(ab, np.ones((100, 1)), Band(2, 0), True, 32)).any()


def test_only_few_and_long_systems_are_partitioned():
    def partition_length(systems, size):
        return planning.for_solve(size, systems, 1, Band(2, 2), False).length

    assert partition_length(1, 10**6) > 0
    assert partition_length(1, 100) == partition_length(8192, 1000) == 0
